; Keeps the pool on the CPUs that its caller may use, which can change at any time.
; Only the thread that holds @busy calls these. A system without affinity leaves the functions null.

; How far a team may outnumber those CPUs.
@cinn_threads_a_cpu = global i64 1

@mask = internal global [$MASK_BYTES x i8] zeroinitializer, align 8
@cpus = internal global i64 $MAX_THREADS
; Whose mask that is, and when it was read.
@masked = internal global i64 0
@masked.since = internal global i64 0
; The workers below this number have it.
@confined = internal global i64 1

declare extern_weak i32 @sched_getaffinity(i32, i64, ptr)
declare extern_weak i32 @__sched_cpucount(i64, ptr)
declare extern_weak i32 @pthread_setaffinity_np(i64, i64, ptr)

; The largest team for this caller.
define internal i64 @room_for(i64 %caller) {
entry:
  %mask = alloca [$MASK_BYTES x i8], align 8
  %now = call i64 @cinn_now()
  %since = load i64, ptr @masked.since
  %age = sub i64 %now, %since
  %is.old = icmp uge i64 %age, $MASK_LASTS_NS
  %masked = load i64, ptr @masked
  %is.other = icmp ne i64 %masked, %caller
  %is.stale = or i1 %is.old, %is.other
  %can.ask = icmp ne ptr @__sched_cpucount, null
  %asks = and i1 %is.stale, %can.ask
  br i1 %asks, label %ask, label %done
ask:
  store i64 %caller, ptr @masked
  store i64 %now, ptr @masked.since
  %error = call i32 @sched_getaffinity(i32 0, i64 $MASK_BYTES, ptr %mask)
  %refused = icmp ne i32 %error, 0
  br i1 %refused, label %done, label %compare
compare:
  %difference = call i32 @memcmp(ptr %mask, ptr @mask, i64 $MASK_BYTES)
  %is.same = icmp eq i32 %difference, 0
  br i1 %is.same, label %done, label %change
change:
  call ptr @memcpy(ptr @mask, ptr %mask, i64 $MASK_BYTES)
  %count = call i32 @__sched_cpucount(i64 $MASK_BYTES, ptr %mask)
  %wide.count = zext i32 %count to i64
  store i64 %wide.count, ptr @cpus
  store i64 1, ptr @confined
  br label %done
done:
  %cpus = load i64, ptr @cpus
  %each = load atomic i64, ptr @cinn_threads_a_cpu monotonic, align 8
  %room = mul i64 %cpus, %each
  ret i64 %room
}

; In a forked child, whose copy may have been made in the middle of a change.
define internal void @forget_mask() {
  call ptr @memset(ptr @mask, i32 0, i64 $MASK_BYTES)
  store i64 0, ptr @masked
  store i64 1, ptr @confined
  ret void
}

; Gives the mask to each worker of a team that lacks it. An empty one, which was never read, is refused.
define internal void @confine(i64 %team) {
entry:
  %can.move = icmp ne ptr @pthread_setaffinity_np, null
  br i1 %can.move, label %check, label %done
check:
  %index = load i64, ptr @confined
  %enough = icmp sge i64 %index, %team
  br i1 %enough, label %done, label %move
move:
  %handle.at = getelementptr %Worker, ptr @workers, i64 %index, i32 5
  %handle = load i64, ptr %handle.at
  call i32 @pthread_setaffinity_np(i64 %handle, i64 $MASK_BYTES, ptr @mask)
  %next = add i64 %index, 1
  store i64 %next, ptr @confined
  br label %check
done:
  ret void
}
