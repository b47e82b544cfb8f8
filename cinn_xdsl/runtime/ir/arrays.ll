; NumPy arrays on the memory of memory.ll.
;
; A result owns its data, like any new array, and names us as its memory handler (NEP 49). So NumPy gives the
; memory back when the array and all its views are gone, and `resize` and `setflags` work as usual.

;                references type
%Object = type { i64,       ptr }

; PyArrayObject_fields in NumPy 2.
;                        data rank shape strides base dtype flags weak references buffer handler
%Array = type { %Object, ptr, i32, ptr,  ptr,    ptr, ptr,  i32,  ptr,            ptr,   ptr }

; PyDataMem_Handler. The first two fields are the name and its padding.
;                                       version context malloc calloc realloc free
%Handler = type { [9 x i8], [118 x i8], i8,     ptr,    ptr,   ptr,   ptr,    ptr }

@handler = internal constant %Handler {
  [9 x i8] c"cinn_xdsl", [118 x i8] zeroinitializer, i8 1, ptr null,
  ptr @handler_malloc, ptr @handler_calloc, ptr @handler_realloc, ptr @handler_free
}
@capsule_name = internal constant [12 x i8] c"mem_handler\00"
@capsule = internal global ptr null

@PyArray_Type = external global i8
declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare void @Py_IncRef(ptr)

; Runs once, before any array is made. The capsule is never freed.
define void @cinn_make_handler() {
  %capsule = call ptr @PyCapsule_New(ptr @handler, ptr @capsule_name, ptr null)
  store ptr %capsule, ptr @capsule
  ret void
}

; A new C-contiguous array of `bytes` bytes, or null with an exception set.
define ptr @cinn_new_array(ptr %dtype, i64 %rank, ptr %shape, i64 %bytes) {
entry:
  %data = call ptr @allocate(i64 %bytes)
  %refused = icmp eq ptr %data, null
  br i1 %refused, label %no.memory, label %wrap
wrap:
  call void @Py_IncRef(ptr %dtype)
  %axes = trunc i64 %rank to i32
  %array = call ptr @PyArray_NewFromDescr(
    ptr @PyArray_Type, ptr %dtype, i32 %axes, ptr %shape, ptr null, ptr %data, i32 $NPY_WRITEABLE, ptr null)
  %failed = icmp eq ptr %array, null
  br i1 %failed, label %undo, label %own
own:
  %flags.at = getelementptr %Array, ptr %array, i64 0, i32 7
  %flags = load i32, ptr %flags.at
  %owning = or i32 %flags, $NPY_OWNDATA
  store i32 %owning, ptr %flags.at
  %capsule = load ptr, ptr @capsule
  call void @Py_IncRef(ptr %capsule)
  %handler.at = getelementptr %Array, ptr %array, i64 0, i32 10
  store ptr %capsule, ptr %handler.at
  ret ptr %array
undo:
  call void @release(ptr %data)
  ret ptr null
no.memory:
  call void @raise_no_memory(i64 %bytes)
  ret ptr null
}

define internal ptr @handler_malloc(ptr %context, i64 %bytes) {
  %data = call ptr @allocate(i64 %bytes)
  ret ptr %data
}

; NumPy has checked that the product does not overflow.
define internal ptr @handler_calloc(ptr %context, i64 %count, i64 %size) {
entry:
  %bytes = mul i64 %count, %size
  %data = call ptr @allocate(i64 %bytes)
  %refused = icmp eq ptr %data, null
  br i1 %refused, label %done, label %clear
clear:
  call ptr @memset(ptr %data, i32 0, i64 %bytes)
  br label %done
done:
  ret ptr %data
}

; `old` is the data of one of our arrays, so it is never null.
define internal ptr @handler_realloc(ptr %context, ptr %old, i64 %bytes) {
entry:
  %data = call ptr @allocate(i64 %bytes)
  %refused = icmp eq ptr %data, null
  br i1 %refused, label %done, label %move
move:
  %had.at = getelementptr %Header, ptr %old, i64 -1, i32 1
  %had = load i64, ptr %had.at
  %kept = call i64 @llvm.smin.i64(i64 %had, i64 %bytes)
  call ptr @memcpy(ptr %data, ptr %old, i64 %kept)
  call void @release(ptr %old)
  br label %done
done:
  ret ptr %data
}

define internal void @handler_free(ptr %context, ptr %data, i64 %bytes) {
  call void @release(ptr %data)
  ret void
}
