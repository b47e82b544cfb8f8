; Runs a wave: launches that do not depend on each other, whose blocks are dealt out as those of one.
;
; A host function describes a wave by a constant table, so it needs almost no code for each launch. An entry
; of the table names slots of the call's words, which hold the addresses and the sizes. A bucket that is not
; chosen has no blocks. The slots of the kernel's arguments follow the entry.
;               task blocks tick arguments
%Entry = type { i32, i32,   i32, i32 }

; The stagger is the step between the phases of two launches, or 0 if their blocks lie end to end.
;              words entries their end slices stagger
%Wave = type { ptr,  ptr,    ptr,      i64,   i64 }

; Adds the time since the last tick to that of a launch. They count from 1, and tick 0 starts the clock.
define void @cinn_tick(ptr %ticks, i64 %launch) {
  %now = call i64 @cinn_now()
  %latest = load i64, ptr %ticks
  %elapsed = sub i64 %now, %latest
  %at = getelementptr i64, ptr %ticks, i64 %launch
  %before = load i64, ptr %at
  %sum = add i64 %before, %elapsed
  store i64 %sum, ptr %at
  store i64 %now, ptr %ticks
  ret void
}

; Launches of one block each go to the pool only if the wave is `heavy`. With ticks, they run one at a time.
define void @cinn_run_wave(ptr %launch, ptr %words, ptr %entries, ptr %end, i64 %heavy, ptr %ticks) {
entry:
  br label %count
count:
  %counting = phi ptr [ %entries, %entry ], [ %uncounted, %count ]
  %total = phi i64 [ 0, %entry ], [ %sum, %count ]
  %bits = phi i64 [ 0, %entry ], [ %more.bits, %count ]
  %earlier = phi i64 [ 0, %entry ], [ %launches, %count ]
  %least = phi i64 [ -1, %entry ], [ %fewest, %count ]
  %size = call i64 @word_of(ptr %words, ptr %counting, i64 1)
  %uncounted = call ptr @entry_after(ptr %counting)
  %sum = add i64 %total, %size
  %more.bits = or i64 %bits, %size
  %is.one = call i64 @llvm.smin.i64(i64 %size, i64 1)
  %launches = add i64 %earlier, %is.one
  %is.idle = icmp eq i64 %size, 0
  %candidate = select i1 %is.idle, i64 -1, i64 %size
  %fewest = call i64 @llvm.umin.i64(i64 %least, i64 %candidate)
  %counted = icmp eq ptr %uncounted, %end
  br i1 %counted, label %choose, label %count
choose:
  %beyond.one = lshr i64 %more.bits, 1
  %reasons = or i64 %beyond.one, %heavy
  %tiny = icmp eq i64 %reasons, 0
  %timed = icmp ne ptr %ticks, null
  %single = icmp ult i64 %launches, 2
  ; @run_slices multiplies two counts of blocks.
  %vast = icmp ugt i64 %sum, 2147483647
  %pointless = or i1 %tiny, %single
  %barred = or i1 %timed, %vast
  %in.turn = or i1 %pointless, %barred
  br i1 %in.turn, label %apart, label %together
apart:
  %pool = select i1 %tiny, ptr @cinn_launch_alone, ptr %launch
  call void @run_in_turn(ptr %pool, ptr %words, ptr %entries, ptr %end, ptr %ticks)
  ret void
together:
  ; End to end is kinder to the caches. It is balanced if no piece exceeds a thread's part of any launch.
  %most = mul i64 %fewest, $PIECE_DIVISOR
  %alike = icmp ule i64 %sum, %most
  %step = udiv i64 %sum, %launches
  %stagger = select i1 %alike, i64 0, i64 %step
  call void @run_together(ptr %launch, ptr %words, ptr %entries, ptr %end, i64 %sum, i64 %stagger)
  ret void
}

define internal void @run_in_turn(ptr %launch, ptr %words, ptr %entries, ptr %end, ptr %ticks) {
entry:
  %context = alloca [2 x ptr]
  %timed = icmp ne ptr %ticks, null
  br label %each
each:
  %this = phi ptr [ %entries, %entry ], [ %next, %advance ]
  %blocks = call i64 @word_of(ptr %words, ptr %this, i64 1)
  %runs = icmp ne i64 %blocks, 0
  br i1 %runs, label %run, label %advance
run:
  %task = call ptr @task_of(ptr %words, ptr %this, ptr %context)
  call void %launch(ptr %task, ptr %context, i64 %blocks)
  br i1 %timed, label %time, label %advance
time:
  %tick.at = getelementptr %Entry, ptr %this, i64 0, i32 2
  %tick = load i32, ptr %tick.at
  %wide.tick = zext i32 %tick to i64
  call void @cinn_tick(ptr %ticks, i64 %wide.tick)
  br label %advance
advance:
  %next = call ptr @entry_after(ptr %this)
  %last = icmp eq ptr %next, %end
  br i1 %last, label %done, label %each
done:
  ret void
}

define internal void @run_together(ptr %launch, ptr %words, ptr %entries, ptr %end, i64 %slices, i64 %stagger) {
  %wave = alloca %Wave
  %with.words = insertvalue %Wave poison, ptr %words, 0
  %with.entries = insertvalue %Wave %with.words, ptr %entries, 1
  %with.end = insertvalue %Wave %with.entries, ptr %end, 2
  %with.slices = insertvalue %Wave %with.end, i64 %slices, 3
  %whole = insertvalue %Wave %with.slices, i64 %stagger, 4
  store %Wave %whole, ptr %wave
  call void %launch(ptr @run_slices, ptr %wave, i64 %slices)
  ret void
}

; With a stagger, a range of slices has the same fraction of each launch, however unlike their blocks are.
; Each launch rounds at another phase, which keeps those of a few blocks from landing on one slice.
define internal void @run_slices(ptr %wave, i64 %begin, i64 %end) {
entry:
  %context = alloca [2 x ptr]
  %whole = load %Wave, ptr %wave
  %words = extractvalue %Wave %whole, 0
  %entries = extractvalue %Wave %whole, 1
  %entries.end = extractvalue %Wave %whole, 2
  %slices = extractvalue %Wave %whole, 3
  %stagger = extractvalue %Wave %whole, 4
  %highest = sub i64 %slices, 1
  %spread = icmp ne i64 %stagger, 0
  br label %each
each:
  %this = phi ptr [ %entries, %entry ], [ %next, %advance ]
  %phase = phi i64 [ %highest, %entry ], [ %next.phase, %advance ]
  %before = phi i64 [ 0, %entry ], [ %after, %advance ]
  %blocks = call i64 @word_of(ptr %words, ptr %this, i64 1)
  %first = call i64 @block_at(i1 %spread, i64 %begin, i64 %slices, i64 %blocks, i64 %phase, i64 %before)
  %last = call i64 @block_at(i1 %spread, i64 %end, i64 %slices, i64 %blocks, i64 %phase, i64 %before)
  %reached = icmp slt i64 %first, %last
  br i1 %reached, label %run, label %advance
run:
  %task = call ptr @task_of(ptr %words, ptr %this, ptr %context)
  call void %task(ptr %context, i64 %first, i64 %last)
  br label %advance
advance:
  %after = add i64 %before, %blocks
  %is.idle = icmp eq i64 %blocks, 0
  %shift = select i1 %is.idle, i64 0, i64 %stagger
  %lower = sub i64 %phase, %shift
  %next.phase = call i64 @llvm.smax.i64(i64 %lower, i64 0)
  %next = call ptr @entry_after(ptr %this)
  %finished = icmp eq ptr %next, %entries.end
  br i1 %finished, label %done, label %each
done:
  ret void
}

; The phase is below `slices`, so the first slice gives 0, and the end gives `blocks`.
define internal i64 @block_at(i1 %spread, i64 %slice, i64 %slices, i64 %blocks, i64 %phase, i64 %before) alwaysinline {
  %scaled = mul i64 %slice, %blocks
  %shifted = add i64 %scaled, %phase
  %fraction = udiv i64 %shifted, %slices
  %past = call i64 @llvm.usub.sat.i64(i64 %slice, i64 %before)
  %within = call i64 @llvm.umin.i64(i64 %past, i64 %blocks)
  %block = select i1 %spread, i64 %fraction, i64 %within
  ret i64 %block
}

; It also fills in the task's context.
define internal ptr @task_of(ptr %words, ptr %entry, ptr %context) alwaysinline {
  %arguments = getelementptr %Entry, ptr %entry, i64 1
  %arguments.at = getelementptr ptr, ptr %context, i64 1
  store ptr %words, ptr %context
  store ptr %arguments, ptr %arguments.at
  %word = call i64 @word_of(ptr %words, ptr %entry, i64 0)
  %task = inttoptr i64 %word to ptr
  ret ptr %task
}

; The word whose slot a field of the entry holds.
define internal i64 @word_of(ptr %words, ptr %entry, i64 %field) alwaysinline {
  %slot.at = getelementptr i32, ptr %entry, i64 %field
  %slot = load i32, ptr %slot.at
  %at = getelementptr i64, ptr %words, i32 %slot
  %word = load i64, ptr %at
  ret i64 %word
}

define internal ptr @entry_after(ptr %entry) alwaysinline {
  %count.at = getelementptr %Entry, ptr %entry, i64 0, i32 3
  %count = load i32, ptr %count.at
  %arguments = getelementptr %Entry, ptr %entry, i64 1
  %next = getelementptr i32, ptr %arguments, i32 %count
  ret ptr %next
}
