; The boxed entry. It touches no Python object, so it serves any caller and needs no GIL.

;                data dtype code rank shape
%Record = type { ptr, i64,       i64, ptr }

; Takes one record for each input, each output and the scratch, all dense and aligned as signature.py says.
; Gives the host function's status, or a negative one if the records do not fit the signature.
define i32 @cinn_boxed(ptr %layout, ptr %records, i64 %count, ptr %ticks) {
entry:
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
  %frame = alloca i64, i64 %slots
  %frame.bytes = shl i64 %slots, 3
  call ptr @memcpy(ptr %frame, ptr %template, i64 %frame.bytes)
  %arrays = add i64 %inputs, %outputs
  %expected = add i64 %arrays, 1
  %counted = icmp eq i64 %count, %expected
  br i1 %counted, label %each, label %mismatch
each:
  ; The shapes of the outputs are known once the inputs are bound.
  %index = phi i64 [ 0, %entry ], [ %next, %advance ]
  %bound = icmp eq i64 %index, %inputs
  br i1 %bound, label %size, label %check
size:
  %verdict = call i32 @evaluate(ptr %layout, ptr %frame)
  %fine = icmp eq i32 %verdict, 0
  br i1 %fine, label %check, label %refuse
check:
  %parameter = getelementptr %Parameter, ptr %parameters, i64 %index
  %record = getelementptr %Record, ptr %records, i64 %index
  %is.input = icmp slt i64 %index, %inputs
  %fits = call i1 @bind_record(ptr %parameter, ptr %frame, ptr %record, i1 %is.input)
  br i1 %fits, label %advance, label %mismatch
advance:
  %next = add i64 %index, 1
  %finished = icmp eq i64 %next, %count
  br i1 %finished, label %run, label %each
run:
  ; The ticks follow the scratch, which is the last parameter.
  %scratch.field = getelementptr %Parameter, ptr %parameter, i64 0, i32 5
  %scratch.at = call ptr @slot(ptr %frame, ptr %scratch.field)
  %ticks.at = getelementptr i64, ptr %scratch.at, i64 1
  store ptr %ticks, ptr %ticks.at
  %host = load ptr, ptr %layout
  %status = call i32 %host(ptr %frame)
  ret i32 %status
refuse:
  ret i32 %verdict
mismatch:
  ret i32 $MISMATCH
}

; An input gives its shape to the frame. Any other record must have the shape that is there.
define internal i1 @bind_record(ptr %parameter, ptr %frame, ptr %record, i1 %is.input) {
entry:
  %code.at = getelementptr %Record, ptr %record, i64 0, i32 1
  %rank.at = getelementptr %Record, ptr %record, i64 0, i32 2
  %shape.at = getelementptr %Record, ptr %record, i64 0, i32 3
  %expected.code.at = getelementptr %Parameter, ptr %parameter, i64 0, i32 3
  %expected.rank.at = getelementptr %Parameter, ptr %parameter, i64 0, i32 4
  %data = load ptr, ptr %record
  %code = load i64, ptr %code.at
  %rank = load i64, ptr %rank.at
  %shape = load ptr, ptr %shape.at
  %expected.code = load i64, ptr %expected.code.at
  %expected.rank = load i64, ptr %expected.rank.at
  %same.dtype = icmp eq i64 %code, %expected.code
  %same.rank = icmp eq i64 %rank, %expected.rank
  %same.type = and i1 %same.dtype, %same.rank
  br i1 %same.type, label %compare, label %mismatch
compare:
  %shape.field = getelementptr %Parameter, ptr %parameter, i64 0, i32 6
  %expected.shape = call ptr @slot(ptr %frame, ptr %shape.field)
  %bytes = shl i64 %rank, 3
  %difference = call i32 @memcmp(ptr %shape, ptr %expected.shape, i64 %bytes)
  %same.shape = icmp eq i32 %difference, 0
  %fits = or i1 %same.shape, %is.input
  br i1 %fits, label %place, label %mismatch
place:
  %placed = call i1 @bind(ptr %parameter, ptr %frame, ptr %data, i64 %rank, ptr %shape)
  ret i1 %placed
mismatch:
  ret i1 false
}
