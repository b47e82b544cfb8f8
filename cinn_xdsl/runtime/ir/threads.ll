; The thread pool. Names that start with a dollar sign are filled in by native.py.
;
; A launch deals its blocks out as one contiguous share a thread. A thread takes pieces from the front of
; its own share, and then from the back of the others. The launch ends when the blocks are done, whoever did
; them, so it never waits for a worker that has not begun.

; A share holds its first unit in the low 32 bits and its end in the high ones, so that one compare-and-swap
; claims a piece. The state is 0 while spinning or working, 1 when called to work, and 2 when asleep.
;                share state padding   mutex      condition  handle padding
%Worker = type { i64,  i64,  [6 x i64], [8 x i64], [8 x i64], i64,   [7 x i64] }

; A unit is one block, unless there are too many blocks to count in 32 bits.
;             kernel context blocks blocks in a unit
%Job = type { ptr,   ptr,    i64,   i64 }

@cinn_threads = global i64 1

; Worker 0 is whichever thread holds @busy. Only that thread writes @started, @job and @team.
@workers = internal global [$MAX_THREADS x %Worker] zeroinitializer, align 128
@busy = internal global i64 0
@started = internal global i64 1
@job = internal global %Job zeroinitializer, align 128
@team = internal global i64 0
@unfinished = internal global i64 0, align 128

; The callers that found the pool busy, and are running their own blocks. Each takes a worker's place.
@outside = internal global i64 0, align 128

; The launches of the thread @cinn_guest run on an OpenMP team instead of the workers: that of a framework
; whose ops come between them. The others are GOMP_parallel, omp_get_thread_num and omp_get_max_threads.
@cinn_guest = global i64 0
@cinn_team_run = global ptr null
@cinn_team_index = global ptr null
@cinn_team_size = global ptr null

declare i32 @clock_gettime(i32, ptr)
declare i32 @sched_yield()
declare i64 @pthread_self()
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)

; Monotonic time in nanoseconds.
define i64 @cinn_now() {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 $CLOCK_MONOTONIC, ptr %time)
  %seconds = load i64, ptr %time
  %fraction.at = getelementptr i64, ptr %time, i64 1
  %fraction = load i64, ptr %fraction.at
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  ret i64 %now
}

; Calls kernel(context, begin, end) over disjoint ranges that cover [0, blocks).
define void @cinn_launch(ptr %kernel, ptr %context, i64 %blocks) {
entry:
  %threads = load atomic i64, ptr @cinn_threads monotonic, align 8
  %wanted = call i64 @llvm.smin.i64(i64 %threads, i64 %blocks)
  switch i64 %wanted, label %acquire [ i64 0, label %done
                                       i64 1, label %alone ]
acquire:
  %taken = atomicrmw xchg ptr @busy, i64 1 acquire
  %free = icmp eq i64 %taken, 0
  br i1 %free, label %choose, label %beside
beside:
  atomicrmw add ptr @outside, i64 1 monotonic
  call void %kernel(ptr %context, i64 0, i64 %blocks)
  atomicrmw sub ptr @outside, i64 1 monotonic
  br label %done
choose:
  %guest = load atomic i64, ptr @cinn_guest monotonic, align 8
  %caller = call i64 @pthread_self()
  %is.guest = icmp eq i64 %guest, %caller
  br i1 %is.guest, label %borrow, label %together
borrow:
  %size.of = load ptr, ptr @cinn_team_size
  %size = call i32 %size.of()
  %offered = sext i32 %size to i64
  %borrowed = call i64 @llvm.smin.i64(i64 %offered, i64 %wanted)
  call void @deal(ptr %kernel, ptr %context, i64 %blocks, i64 %borrowed)
  ; The whole team is called, since OpenMP ends the threads that a smaller one leaves out.
  %run = load ptr, ptr @cinn_team_run
  call void %run(ptr @member_main, ptr null, i32 0, i32 0)
  br label %wait
together:
  %most = call i64 @room_for(i64 %caller)
  %allowed = call i64 @llvm.smin.i64(i64 %threads, i64 %most)
  %others = load atomic i64, ptr @outside monotonic, align 8
  %left = sub i64 %allowed, %others
  %room = call i64 @llvm.smax.i64(i64 %left, i64 1)
  %fitting = call i64 @llvm.smin.i64(i64 %room, i64 %wanted)
  %team = call i64 @hire(i64 %fitting)
  call void @confine(i64 %team)
  call void @deal(ptr %kernel, ptr %context, i64 %blocks, i64 %team)
  call void @summon(i64 %team)
  call void @work(i64 0)
  br label %wait
wait:
  call i1 @spin_until(ptr @unfinished, i64 0, i64 -1)
  store atomic i64 0, ptr @busy release, align 8
  br label %done
alone:
  call void %kernel(ptr %context, i64 0, i64 %blocks)
  br label %done
done:
  ret void
}

; The same on the caller's thread, for the debugging JIT.
define void @cinn_launch_alone(ptr %kernel, ptr %context, i64 %blocks) {
  call void %kernel(ptr %context, i64 0, i64 %blocks)
  ret void
}

; A forked child has none of its parent's workers, and may have been copied in the middle of a launch.
define void @cinn_forget_workers() {
  %self = call i64 @pthread_self()
  store i64 %self, ptr @cinn_main_thread
  call ptr @memset(ptr @workers, i32 0, i64 ptrtoint (ptr getelementptr (%Worker, ptr null, i64 $MAX_THREADS) to i64))
  store i64 1, ptr @started
  store i64 0, ptr @busy
  store i64 0, ptr @outside
  call void @forget_mask()
  ret void
}

; Starts workers until there are `wanted` threads. Gives fewer if the system refuses one.
define internal i64 @hire(i64 %wanted) {
entry:
  %attributes = alloca [16 x i64]
  br label %check
check:
  %index = load i64, ptr @started
  %enough = icmp sge i64 %index, %wanted
  br i1 %enough, label %done, label %start
start:
  %mutex = getelementptr %Worker, ptr @workers, i64 %index, i32 3
  %condition = getelementptr %Worker, ptr @workers, i64 %index, i32 4
  %handle = getelementptr %Worker, ptr @workers, i64 %index, i32 5
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 $STACK_BYTES)
  %argument = inttoptr i64 %index to ptr
  %error = call i32 @pthread_create(ptr %handle, ptr %attributes, ptr @worker_main, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %refused = icmp ne i32 %error, 0
  br i1 %refused, label %done, label %count
count:
  %next = add i64 %index, 1
  store i64 %next, ptr @started
  br label %check
done:
  %team = call i64 @llvm.smin.i64(i64 %index, i64 %wanted)
  ret i64 %team
}

; Publishes the job, and gives each of `team` threads its share.
define internal void @deal(ptr %kernel, ptr %context, i64 %blocks, i64 %team) {
entry:
  %excess = lshr i64 %blocks, 31
  %unit = add i64 %excess, 1
  %padded = add i64 %blocks, %excess
  %units = udiv i64 %padded, %unit
  store ptr %kernel, ptr @job
  store ptr %context, ptr getelementptr (%Job, ptr @job, i64 0, i32 1)
  store i64 %blocks, ptr getelementptr (%Job, ptr @job, i64 0, i32 2)
  store i64 %unit, ptr getelementptr (%Job, ptr @job, i64 0, i32 3)
  store atomic i64 %team, ptr @team monotonic, align 8
  store atomic i64 %units, ptr @unfinished monotonic, align 8
  br label %share
share:
  %index = phi i64 [ 0, %entry ], [ %next, %share ]
  %begin = phi i64 [ 0, %entry ], [ %end, %share ]
  %next = add i64 %index, 1
  %scaled = mul i64 %units, %next
  %end = udiv i64 %scaled, %team
  %high = shl i64 %end, 32
  %range = or i64 %high, %begin
  %share.at = getelementptr %Worker, ptr @workers, i64 %index
  store atomic i64 %range, ptr %share.at release, align 8
  %dealt = icmp eq i64 %next, %team
  br i1 %dealt, label %done, label %share
done:
  ret void
}

; Calls the workers of a team to their shares.
define internal void @summon(i64 %team) {
entry:
  br label %each
each:
  %previous = phi i64 [ 0, %entry ], [ %worker, %call ], [ %worker, %wake ]
  %worker = add i64 %previous, 1
  %called = icmp eq i64 %worker, %team
  br i1 %called, label %done, label %call
call:
  %state.at = getelementptr %Worker, ptr @workers, i64 %worker, i32 1
  %state = atomicrmw xchg ptr %state.at, i64 1 acq_rel
  %asleep = icmp eq i64 %state, 2
  br i1 %asleep, label %wake, label %each
wake:
  ; Once the mutex has been free, the worker is either waiting or has seen the call.
  %mutex = getelementptr %Worker, ptr @workers, i64 %worker, i32 3
  %condition = getelementptr %Worker, ptr @workers, i64 %worker, i32 4
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_signal(ptr %condition)
  br label %each
done:
  ret void
}

define internal ptr @worker_main(ptr %argument) {
entry:
  %index = ptrtoint ptr %argument to i64
  %state.at = getelementptr %Worker, ptr @workers, i64 %index, i32 1
  %mutex = getelementptr %Worker, ptr @workers, i64 %index, i32 3
  %condition = getelementptr %Worker, ptr @workers, i64 %index, i32 4
  br label %spin
spin:
  %called = call i1 @spin_until(ptr %state.at, i64 1, i64 $SLEEP_AFTER_NS)
  br i1 %called, label %work, label %lock
lock:
  call i32 @pthread_mutex_lock(ptr %mutex)
  cmpxchg ptr %state.at, i64 0, i64 2 acq_rel acquire
  br label %check
check:
  %state = load atomic i64, ptr %state.at acquire, align 8
  %asleep = icmp eq i64 %state, 2
  br i1 %asleep, label %sleep, label %unlock
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %check
unlock:
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %work
work:
  atomicrmw xchg ptr %state.at, i64 0 acq_rel
  call void @work(i64 %index)
  br label %spin
}

; What each thread of an OpenMP team runs.
define internal void @member_main(ptr %unused) {
entry:
  %index.of = load ptr, ptr @cinn_team_index
  %number = call i32 %index.of()
  %index = sext i32 %number to i64
  %team = load atomic i64, ptr @team monotonic, align 8
  %has.share = icmp slt i64 %index, %team
  br i1 %has.share, label %work, label %done
work:
  call void @work(i64 %index)
  br label %done
done:
  ret void
}

; Empties the thread's own share, and then each of the others.
define internal void @work(i64 %self) {
entry:
  %team = load atomic i64, ptr @team monotonic, align 8
  br label %visit
visit:
  %step = phi i64 [ 0, %entry ], [ %next, %visit ]
  %ahead = add i64 %self, %step
  %owner = urem i64 %ahead, %team
  %share.at = getelementptr %Worker, ptr @workers, i64 %owner
  %own = icmp eq i64 %owner, %self
  call void @drain(ptr %share.at, i1 %own)
  %next = add i64 %step, 1
  %visited = icmp eq i64 %next, %team
  br i1 %visited, label %done, label %visit
done:
  ret void
}

; Runs pieces of a share until it is empty. They shrink with it, so that the threads finish together.
define internal void @drain(ptr %share.at, i1 %own) {
entry:
  br label %look
look:
  %finished = phi i64 [ 0, %entry ], [ %finished, %claim ], [ %more, %run ]
  %range = load atomic i64, ptr %share.at monotonic, align 8
  %front = and i64 %range, 4294967295
  %back = lshr i64 %range, 32
  %left = sub i64 %back, %front
  %empty = icmp eq i64 %left, 0
  br i1 %empty, label %leave, label %claim
claim:
  %others = sub i64 %left, 1
  %part = udiv i64 %others, $PIECE_DIVISOR
  %size = add i64 %part, 1
  %size.high = shl i64 %size, 32
  %without.front = add i64 %range, %size
  %without.back = sub i64 %range, %size.high
  %rest = select i1 %own, i64 %without.front, i64 %without.back
  %swap = cmpxchg ptr %share.at, i64 %range, i64 %rest acquire monotonic
  %claimed = extractvalue { i64, i1 } %swap, 1
  br i1 %claimed, label %run, label %look
run:
  ; A late worker may have claimed a piece of a newer launch, so the job is read only now. It cannot change
  ; until this piece is reported.
  %kernel = load ptr, ptr @job
  %context = load ptr, ptr getelementptr (%Job, ptr @job, i64 0, i32 1)
  %blocks = load i64, ptr getelementptr (%Job, ptr @job, i64 0, i32 2)
  %unit = load i64, ptr getelementptr (%Job, ptr @job, i64 0, i32 3)
  %tail = sub i64 %back, %size
  %first = select i1 %own, i64 %front, i64 %tail
  %last = add i64 %first, %size
  %begin = mul i64 %first, %unit
  %limit = mul i64 %last, %unit
  %end = call i64 @llvm.smin.i64(i64 %limit, i64 %blocks)
  call void %kernel(ptr %context, i64 %begin, i64 %end)
  %more = add i64 %finished, %size
  br label %look
leave:
  %idle = icmp eq i64 %finished, 0
  br i1 %idle, label %done, label %report
report:
  ; On x86 a locked instruction also completes the kernel's streaming stores.
  atomicrmw sub ptr @unfinished, i64 %finished seq_cst
  br label %done
done:
  ret void
}

; Waits for a word to hold `wanted`. Gives false after `patience` nanoseconds, which is unsigned.
define internal i1 @spin_until(ptr %word, i64 %wanted, i64 %patience) {
entry:
  %start = call i64 @cinn_now()
  br label %look
look:
  %value = load atomic i64, ptr %word acquire, align 8
  %arrived = icmp eq i64 %value, %wanted
  br i1 %arrived, label %done, label %wait
wait:
  $PAUSE
  %now = call i64 @cinn_now()
  %waited = sub i64 %now, %start
  %brief = icmp ult i64 %waited, $YIELD_AFTER_NS
  br i1 %brief, label %look, label %yield
yield:
  call i32 @sched_yield()
  %patient = icmp ult i64 %waited, %patience
  br i1 %patient, label %look, label %done
done:
  ret i1 %arrived
}
