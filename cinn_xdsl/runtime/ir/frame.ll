; What the two entries share: the tables that frame.py builds from a signature, and their interpreter.
;
; A call works on a frame of 64-bit slots, copied from a template. The frame begins with the host function's
; arguments. After them come the shapes, and the values of the expressions that check and size them.

; `parameters` lists the inputs, the outputs, and then the scratch as an array of bytes.
;               host   template slots parameters inputs outputs steps step count slot of bytes moved checking steps
%Layout = type { ptr,  ptr,     i64,  ptr,       i64,   i64,    ptr,  i64,       i64,                i64 }

; From the data to the spare, they are slots. The spare one holds an input's unboxed integer, or an output's
; object. The flags are those of NumPy that an input's array must have. The source is the input that an output
; is, or -1.
;                   dtype array type scalar type dtype code rank data shape bytes spare flags source
%Parameter = type { ptr,  ptr,       ptr,        i64,       i64, i64, i64,  i64,  i64,  i64,  i64 }

; All but the operation are slots.
;              operation result left right
%Step = type { i64,      i64,   i64, i64 }

; Runs the steps. Gives 0, or the status for shapes that do not match or for a size that overflows.
define internal i32 @evaluate(ptr %layout, ptr %frame) {
entry:
  %steps.at = getelementptr %Layout, ptr %layout, i64 0, i32 6
  %count.at = getelementptr %Layout, ptr %layout, i64 0, i32 7
  %steps = load ptr, ptr %steps.at
  %count = load i64, ptr %count.at
  %end = getelementptr %Step, ptr %steps, i64 %count
  br label %each
each:
  %step = phi ptr [ %steps, %entry ], [ %next, %equal ], [ %next, %at.least ], [ %next, %store ]
  %finished = icmp eq ptr %step, %end
  br i1 %finished, label %done, label %fetch
fetch:
  %next = getelementptr %Step, ptr %step, i64 1
  %left.field = getelementptr %Step, ptr %step, i64 0, i32 2
  %right.field = getelementptr %Step, ptr %step, i64 0, i32 3
  %left.at = call ptr @slot(ptr %frame, ptr %left.field)
  %right.at = call ptr @slot(ptr %frame, ptr %right.field)
  %left = load i64, ptr %left.at
  %right = load i64, ptr %right.at
  %operation = load i64, ptr %step
  switch i64 %operation, label %equal [ i64 $AT_LEAST, label %at.least
                                        i64 $ADD, label %add
                                        i64 $MUL, label %mul
                                        i64 $FLOORDIV, label %divide
                                        i64 $MOD, label %divide
                                        i64 $MIN, label %min
                                        i64 $MAX, label %max ]
equal:
  %same = icmp eq i64 %left, %right
  br i1 %same, label %each, label %mismatch
at.least:
  %enough = icmp sge i64 %left, %right
  br i1 %enough, label %each, label %mismatch
add:
  %checked.sum = call { i64, i1 } @llvm.sadd.with.overflow.i64(i64 %left, i64 %right)
  %sum = extractvalue { i64, i1 } %checked.sum, 0
  %sum.overflows = extractvalue { i64, i1 } %checked.sum, 1
  br i1 %sum.overflows, label %overflow, label %store
mul:
  %checked.product = call { i64, i1 } @llvm.smul.with.overflow.i64(i64 %left, i64 %right)
  %product = extractvalue { i64, i1 } %checked.product, 0
  %product.overflows = extractvalue { i64, i1 } %checked.product, 1
  br i1 %product.overflows, label %overflow, label %store
divide:
  ; As in Expr: the quotient rounds down, and a divisor of 0 acts as 1.
  %divisor = call i64 @llvm.smax.i64(i64 %right, i64 1)
  %truncated = sdiv i64 %left, %divisor
  %remainder = srem i64 %left, %divisor
  %borrow = ashr i64 %remainder, 63
  %quotient = add i64 %truncated, %borrow
  %wrap = and i64 %divisor, %borrow
  %modulus = add i64 %remainder, %wrap
  %is.mod = icmp eq i64 %operation, $MOD
  %divided = select i1 %is.mod, i64 %modulus, i64 %quotient
  br label %store
min:
  %least = call i64 @llvm.smin.i64(i64 %left, i64 %right)
  br label %store
max:
  %greatest = call i64 @llvm.smax.i64(i64 %left, i64 %right)
  br label %store
store:
  %result = phi i64 [ %sum, %add ], [ %product, %mul ], [ %divided, %divide ], [ %least, %min ], [ %greatest, %max ]
  %result.field = getelementptr %Step, ptr %step, i64 0, i32 1
  %result.at = call ptr @slot(ptr %frame, ptr %result.field)
  store i64 %result, ptr %result.at
  br label %each
done:
  ret i32 0
mismatch:
  ret i32 $MISMATCH
overflow:
  ; If it is a check that overflows, Python's integers can name the one that fails.
  %checking.at = getelementptr %Layout, ptr %layout, i64 0, i32 9
  %checking = load i64, ptr %checking.at
  %checks.end = getelementptr %Step, ptr %steps, i64 %checking
  %is.check = icmp ult ptr %step, %checks.end
  %status = select i1 %is.check, i32 $MISMATCH, i32 $OVERFLOW
  ret i32 %status
}

; The address of the slot whose number a table's field holds.
define internal ptr @slot(ptr %frame, ptr %field) alwaysinline {
  %number = load i64, ptr %field
  %address = getelementptr i64, ptr %frame, i64 %number
  ret ptr %address
}

; Puts an argument's data and shape in the frame, if it has the parameter's rank.
define internal i1 @bind(ptr %parameter, ptr %frame, ptr %data, i64 %rank, ptr %shape) {
entry:
  %expected.at = getelementptr %Parameter, ptr %parameter, i64 0, i32 4
  %expected = load i64, ptr %expected.at
  %matches = icmp eq i64 %rank, %expected
  br i1 %matches, label %place, label %done
place:
  %data.field = getelementptr %Parameter, ptr %parameter, i64 0, i32 5
  %shape.field = getelementptr %Parameter, ptr %parameter, i64 0, i32 6
  %data.at = call ptr @slot(ptr %frame, ptr %data.field)
  %shape.at = call ptr @slot(ptr %frame, ptr %shape.field)
  store ptr %data, ptr %data.at
  %bytes = shl i64 %rank, 3
  call ptr @memcpy(ptr %shape.at, ptr %shape, i64 %bytes)
  br label %done
done:
  ret i1 %matches
}
