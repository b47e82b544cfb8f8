; Lets Python handle its signals during a long loop, so that Ctrl-C can stop it.

declare i32 @PyErr_CheckSignals()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)

; A host loop calls this in each iteration. If it gives 1, a handler has raised, and the exception is set.
; The state starts as zeros. It counts the calls, and then has the time of the last check.
define i32 @cinn_interrupted(ptr %state) {
entry:
  %calls = load i64, ptr %state
  %more = add i64 %calls, 1
  store i64 %more, ptr %state
  %phase = and i64 %more, $CLOCK_MASK
  %looks = icmp eq i64 %phase, 0
  br i1 %looks, label %clock, label %go.on
clock:
  %last.at = getelementptr i64, ptr %state, i64 1
  %last = load i64, ptr %last.at
  %now = call i64 @cinn_now()
  %is.first = icmp eq i64 %last, 0
  %since = select i1 %is.first, i64 %now, i64 %last
  store i64 %since, ptr %last.at
  %waited = sub i64 %now, %since
  %due = icmp sge i64 %waited, $SIGNALS_AFTER_NS
  br i1 %due, label %check, label %go.on
check:
  store i64 %now, ptr %last.at
  %gil = call i32 @PyGILState_Ensure()
  %outcome = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %gil)
  %raised = and i32 %outcome, 1
  ret i32 %raised
go.on:
  ret i32 0
}
