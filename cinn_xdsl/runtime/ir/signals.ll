; Lets Python handle its signals during a long call, so that Ctrl-C can stop it.

; Only this thread runs handlers. Any other would wait for the GIL in vain, or ask for it after Python has gone.
@cinn_main_thread = global i64 0

declare i32 @PyErr_CheckSignals()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)

; If it gives 1, a handler has raised, and the exception is set.
; The clock holds the work since the time was last read, and then the time of the last check.
define i32 @cinn_interrupted(ptr %clock, i64 %work) {
entry:
  %earlier = load i64, ptr %clock
  %with.work = add i64 %earlier, %work
  %unseen = add i64 %with.work, $CHECKPOINT_WORK
  store i64 %unseen, ptr %clock
  %looks = icmp uge i64 %unseen, $NOTICEABLE_WORK
  br i1 %looks, label %look, label %go.on
look:
  store i64 0, ptr %clock
  %last.at = getelementptr i64, ptr %clock, i64 1
  %last = load i64, ptr %last.at
  %now = call i64 @cinn_now()
  %is.first = icmp eq i64 %last, 0
  %since = select i1 %is.first, i64 %now, i64 %last
  store i64 %since, ptr %last.at
  %waited = sub i64 %now, %since
  %is.late = icmp sge i64 %waited, $SIGNALS_AFTER_NS
  ; The first look cannot tell how long the call has run, so it goes by the work.
  %is.vast = icmp uge i64 %work, $LONG_WORK
  %began.long = and i1 %is.first, %is.vast
  %due = or i1 %is.late, %began.long
  br i1 %due, label %ask, label %go.on
ask:
  store i64 %now, ptr %last.at
  %self = call i64 @pthread_self()
  %main = load i64, ptr @cinn_main_thread
  %is.main = icmp eq i64 %self, %main
  br i1 %is.main, label %check, label %go.on
check:
  %gil = call i32 @PyGILState_Ensure()
  %outcome = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %gil)
  %raised = and i32 %outcome, 1
  ret i32 %raised
go.on:
  ret i32 0
}
