; The direct entry: one CPython fast-call function, which serves every signature through its %Layout.

; PyMethodDef. 128 is METH_FASTCALL.
@method_name = internal constant [7 x i8] c"direct\00"
@cinn_direct_method = global { ptr, ptr, i32, ptr } { ptr @method_name, ptr @direct, i32 128, ptr null }

@_Py_NotImplementedStruct = external global i8
@PyBool_Type = external global i8
@PyLong_Type = external global i8
declare i8 @PyArray_EquivTypes(ptr, ptr)
declare ptr @PyArray_Return(ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyTuple_New(i64)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare void @Py_DecRef(ptr)

@one_int = internal constant [2 x i8] c"i\00"

; `self` is a tuple: the layout's address, a function that raises the error for a status, and their owners.
define internal ptr @direct(ptr %self, ptr %arguments, i64 %count) {
entry:
  %address = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %layout = call ptr @PyLong_AsVoidPtr(ptr %address)
  %template.at = getelementptr %Layout, ptr %layout, i64 0, i32 1
  %slots.at = getelementptr %Layout, ptr %layout, i64 0, i32 2
  %parameters.at = getelementptr %Layout, ptr %layout, i64 0, i32 3
  %inputs.at = getelementptr %Layout, ptr %layout, i64 0, i32 4
  %outputs.at = getelementptr %Layout, ptr %layout, i64 0, i32 5
  %template = load ptr, ptr %template.at
  %slots = load i64, ptr %slots.at
  %parameters = load ptr, ptr %parameters.at
  %inputs = load i64, ptr %inputs.at
  %outputs = load i64, ptr %outputs.at
  %first.output = getelementptr %Parameter, ptr %parameters, i64 %inputs
  %scratch = getelementptr %Parameter, ptr %first.output, i64 %outputs
  %frame = alloca i64, i64 %slots
  %frame.bytes = shl i64 %slots, 3
  call ptr @memcpy(ptr %frame, ptr %template, i64 %frame.bytes)
  %counted = icmp eq i64 %count, %inputs
  br i1 %counted, label %each, label %miss
each:
  %index = phi i64 [ 0, %entry ], [ %next, %check ]
  %bound = icmp eq i64 %index, %inputs
  br i1 %bound, label %size, label %check
check:
  %parameter = getelementptr %Parameter, ptr %parameters, i64 %index
  %argument.at = getelementptr ptr, ptr %arguments, i64 %index
  %argument = load ptr, ptr %argument.at
  %fits = call i1 @bind_object(ptr %parameter, ptr %frame, ptr %argument)
  %next = add i64 %index, 1
  br i1 %fits, label %each, label %miss
size:
  %verdict = call i32 @evaluate(ptr %layout, ptr %frame)
  switch i32 %verdict, label %raise [ i32 0, label %allocate
                                      i32 $MISMATCH, label %miss ]
allocate:
  %allocated = call i1 @make_outputs(ptr %first.output, ptr %scratch, ptr %frame, ptr %arguments)
  br i1 %allocated, label %run, label %discard
run:
  %status = call i32 @run(ptr %layout, ptr %scratch, ptr %frame)
  switch i32 %status, label %raise [ i32 0, label %give
                                     i32 $INTERRUPTED, label %discard ]
give:
  %results = call ptr @take_results(ptr %first.output, i64 %outputs, ptr %frame)
  %lost = icmp eq ptr %results, null
  br i1 %lost, label %discard, label %done
done:
  ret ptr %results
raise:
  %failure = phi i32 [ %verdict, %size ], [ %status, %run ]
  %raiser = call ptr @PyTuple_GetItem(ptr %self, i64 1)
  call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %raiser, ptr @one_int, i32 %failure)
  br label %discard
discard:
  call void @drop_outputs(ptr %first.output, ptr %scratch, ptr %frame)
  ret ptr null
miss:
  call void @Py_IncRef(ptr @_Py_NotImplementedStruct)
  ret ptr @_Py_NotImplementedStruct
}

; Puts an argument in the frame, if a kernel can read it as it is.
define internal i1 @bind_object(ptr %parameter, ptr %frame, ptr %object) {
entry:
  %overflow = alloca i32
  %type.at = getelementptr %Object, ptr %object, i64 0, i32 1
  %array.type.at = getelementptr %Parameter, ptr %parameter, i64 0, i32 1
  %type = load ptr, ptr %type.at
  %array.type = load ptr, ptr %array.type.at
  %is.array = icmp eq ptr %type, %array.type
  br i1 %is.array, label %array, label %other
array:
  %flags.at = getelementptr %Array, ptr %object, i64 0, i32 7
  %flags = load i32, ptr %flags.at
  %needed.at = getelementptr %Parameter, ptr %parameter, i64 0, i32 9
  %needed = load i32, ptr %needed.at
  %layout = and i32 %flags, %needed
  %dense = icmp eq i32 %layout, %needed
  br i1 %dense, label %compare, label %mismatch
compare:
  %dtype.at = getelementptr %Array, ptr %object, i64 0, i32 6
  %dtype = load ptr, ptr %dtype.at
  %expected = load ptr, ptr %parameter
  %identical = icmp eq ptr %dtype, %expected
  br i1 %identical, label %place.array, label %compare.fully
compare.fully:
  ; An unpickled dtype is a new object, and int64 has two names. This also tells the byte orders apart.
  %answer = call i8 @PyArray_EquivTypes(ptr %dtype, ptr %expected)
  %equivalent = icmp ne i8 %answer, 0
  br i1 %equivalent, label %place.array, label %mismatch
place.array:
  %data.at = getelementptr %Array, ptr %object, i64 0, i32 1
  %axes.at = getelementptr %Array, ptr %object, i64 0, i32 2
  %shape.at = getelementptr %Array, ptr %object, i64 0, i32 3
  %data = load ptr, ptr %data.at
  %axes = load i32, ptr %axes.at
  %shape = load ptr, ptr %shape.at
  %rank = zext i32 %axes to i64
  %array.placed = call i1 @bind(ptr %parameter, ptr %frame, ptr %data, i64 %rank, ptr %shape)
  ret i1 %array.placed
other:
  %scalar.type.at = getelementptr %Parameter, ptr %parameter, i64 0, i32 2
  %scalar.type = load ptr, ptr %scalar.type.at
  %is.scalar = icmp eq ptr %type, %scalar.type
  br i1 %is.scalar, label %scalar, label %mismatch
scalar:
  ; A float and a NumPy scalar keep their value just after the object's head.
  %inside = getelementptr %Object, ptr %object, i64 1
  %is.int = icmp eq ptr %type, @PyLong_Type
  %is.bool = icmp eq ptr %type, @PyBool_Type
  %is.integer = or i1 %is.int, %is.bool
  br i1 %is.integer, label %unbox, label %place.scalar
unbox:
  ; The machine is little-endian, so a bool is the first byte of its slot.
  %integer = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %overflow)
  %spare.field = getelementptr %Parameter, ptr %parameter, i64 0, i32 8
  %spare = call ptr @slot(ptr %frame, ptr %spare.field)
  store i64 %integer, ptr %spare
  %excess = load i32, ptr %overflow
  %fits = icmp eq i32 %excess, 0
  br i1 %fits, label %place.scalar, label %mismatch
place.scalar:
  %value = phi ptr [ %inside, %scalar ], [ %spare, %unbox ]
  %scalar.placed = call i1 @bind(ptr %parameter, ptr %frame, ptr %value, i64 0, ptr %value)
  ret i1 %scalar.placed
mismatch:
  ret i1 false
}

; Makes an array for each parameter from `first` to `end`, or takes its source. Gives false with an exception set.
define internal i1 @make_outputs(ptr %first, ptr %end, ptr %frame, ptr %arguments) {
entry:
  br label %each
each:
  %parameter = phi ptr [ %first, %entry ], [ %next, %keep ]
  %finished = icmp eq ptr %parameter, %end
  br i1 %finished, label %done, label %choose
choose:
  %source.at = getelementptr %Parameter, ptr %parameter, i64 0, i32 10
  %source = load i64, ptr %source.at
  %is.new = icmp slt i64 %source, 0
  br i1 %is.new, label %make, label %take
take:
  %argument.at = getelementptr ptr, ptr %arguments, i64 %source
  %argument = load ptr, ptr %argument.at
  call void @Py_IncRef(ptr %argument)
  br label %keep
make:
  %rank.at = getelementptr %Parameter, ptr %parameter, i64 0, i32 4
  %shape.field = getelementptr %Parameter, ptr %parameter, i64 0, i32 6
  %bytes.field = getelementptr %Parameter, ptr %parameter, i64 0, i32 7
  %shape = call ptr @slot(ptr %frame, ptr %shape.field)
  %bytes.at = call ptr @slot(ptr %frame, ptr %bytes.field)
  %dtype = load ptr, ptr %parameter
  %rank = load i64, ptr %rank.at
  %bytes = load i64, ptr %bytes.at
  %made = call ptr @cinn_new_array(ptr %dtype, i64 %rank, ptr %shape, i64 %bytes)
  %failed = icmp eq ptr %made, null
  br i1 %failed, label %done, label %keep
keep:
  %array = phi ptr [ %argument, %take ], [ %made, %make ]
  %data.field = getelementptr %Parameter, ptr %parameter, i64 0, i32 5
  %spare.field = getelementptr %Parameter, ptr %parameter, i64 0, i32 8
  %data.slot = call ptr @slot(ptr %frame, ptr %data.field)
  %spare = call ptr @slot(ptr %frame, ptr %spare.field)
  %data.at = getelementptr %Array, ptr %array, i64 0, i32 1
  %data = load ptr, ptr %data.at
  store ptr %data, ptr %data.slot
  store ptr %array, ptr %spare
  %next = getelementptr %Parameter, ptr %parameter, i64 1
  br label %each
done:
  ret i1 %finished
}

; Calls the host function with scratch of its own, and without the GIL if the call is long.
define internal i32 @run(ptr %layout, ptr %scratch, ptr %frame) {
entry:
  %host = load ptr, ptr %layout
  %bytes.field = getelementptr %Parameter, ptr %scratch, i64 0, i32 7
  %bytes.at = call ptr @slot(ptr %frame, ptr %bytes.field)
  %bytes = load i64, ptr %bytes.at
  %needless = icmp eq i64 %bytes, 0
  br i1 %needless, label %measure, label %allocate
allocate:
  %fresh = call ptr @allocate(i64 %bytes)
  %data.field = getelementptr %Parameter, ptr %scratch, i64 0, i32 5
  %data.at = call ptr @slot(ptr %frame, ptr %data.field)
  store ptr %fresh, ptr %data.at
  %refused = icmp eq ptr %fresh, null
  br i1 %refused, label %no.memory, label %measure
measure:
  %memory = phi ptr [ null, %entry ], [ %fresh, %allocate ]
  %moved.field = getelementptr %Layout, ptr %layout, i64 0, i32 8
  %moved.at = call ptr @slot(ptr %frame, ptr %moved.field)
  %moved = load i64, ptr %moved.at
  %is.short = icmp slt i64 %moved, $RELEASE_GIL_BYTES
  br i1 %is.short, label %short, label %long
short:
  %short.status = call i32 %host(ptr %frame)
  br label %done
long:
  %thread = call ptr @PyEval_SaveThread()
  %long.status = call i32 %host(ptr %frame)
  call void @PyEval_RestoreThread(ptr %thread)
  br label %done
done:
  %status = phi i32 [ %short.status, %short ], [ %long.status, %long ]
  call void @release(ptr %memory)
  ret i32 %status
no.memory:
  ret i32 $OVERFLOW
}

; Moves the outputs out of the frame: the only one, or a tuple. Gives null with an exception set.
define internal ptr @take_results(ptr %first, i64 %count, ptr %frame) {
entry:
  %single = icmp eq i64 %count, 1
  br i1 %single, label %one, label %several
one:
  %only = call ptr @take_output(ptr %first, ptr %frame)
  ret ptr %only
several:
  %tuple = call ptr @PyTuple_New(i64 %count)
  %refused = icmp eq ptr %tuple, null
  br i1 %refused, label %done, label %each
each:
  %index = phi i64 [ 0, %several ], [ %next, %put ]
  %finished = icmp eq i64 %index, %count
  br i1 %finished, label %done, label %take
take:
  %parameter = getelementptr %Parameter, ptr %first, i64 %index
  %item = call ptr @take_output(ptr %parameter, ptr %frame)
  %failed = icmp eq ptr %item, null
  br i1 %failed, label %undo, label %put
put:
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %index, ptr %item)
  %next = add i64 %index, 1
  br label %each
undo:
  call void @Py_DecRef(ptr %tuple)
  ret ptr null
done:
  ret ptr %tuple
}

; An output with a scalar type comes back as a NumPy scalar.
define internal ptr @take_output(ptr %parameter, ptr %frame) {
entry:
  %spare.field = getelementptr %Parameter, ptr %parameter, i64 0, i32 8
  %spare = call ptr @slot(ptr %frame, ptr %spare.field)
  %array = load ptr, ptr %spare
  store ptr null, ptr %spare
  %scalar.type.at = getelementptr %Parameter, ptr %parameter, i64 0, i32 2
  %scalar.type = load ptr, ptr %scalar.type.at
  %is.array = icmp eq ptr %scalar.type, null
  br i1 %is.array, label %as.array, label %as.scalar
as.array:
  ret ptr %array
as.scalar:
  %scalar = call ptr @PyArray_Return(ptr %array)
  ret ptr %scalar
}

; Frees the outputs that are still in the frame. Py_DecRef ignores null.
define internal void @drop_outputs(ptr %first, ptr %end, ptr %frame) {
entry:
  br label %each
each:
  %parameter = phi ptr [ %first, %entry ], [ %next, %drop ]
  %finished = icmp eq ptr %parameter, %end
  br i1 %finished, label %done, label %drop
drop:
  %spare.field = getelementptr %Parameter, ptr %parameter, i64 0, i32 8
  %spare = call ptr @slot(ptr %frame, ptr %spare.field)
  %array = load ptr, ptr %spare
  call void @Py_DecRef(ptr %array)
  %next = getelementptr %Parameter, ptr %parameter, i64 1
  br label %each
done:
  ret void
}
