; Runs a wave: launches that do not depend on each other, whose blocks are dealt out as those of one.
;
; A host function describes a wave by a constant table, so it needs almost no code for each launch. An entry
; of the table names slots of the call's words, which hold the addresses and the sizes. A bucket that is not
; chosen has no blocks. The slots of the kernel's arguments follow the entry.
;               task blocks tick arguments
%Entry = type { i32, i32,   i32, i32 }

;              words first entry
%Wave = type { ptr,  ptr }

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
  %wave = alloca %Wave
  %entries.at = getelementptr %Wave, ptr %wave, i64 0, i32 1
  store ptr %words, ptr %wave
  %timed = icmp ne ptr %ticks, null
  br label %each
each:
  %this = phi ptr [ %entries, %entry ], [ %next, %advance ]
  %total = phi i64 [ 0, %entry ], [ %sum, %advance ]
  %bits = phi i64 [ 0, %entry ], [ %more.bits, %advance ]
  %blocks = call i64 @word_of(ptr %words, ptr %this, i64 1)
  %next = call ptr @entry_after(ptr %this)
  %sum = add i64 %total, %blocks
  %more.bits = or i64 %bits, %blocks
  br i1 %timed, label %time, label %advance
time:
  %runs = icmp ne i64 %blocks, 0
  br i1 %runs, label %run, label %advance
run:
  store ptr %this, ptr %entries.at
  call void %launch(ptr @run_entries, ptr %wave, i64 %blocks)
  %tick.at = getelementptr %Entry, ptr %this, i64 0, i32 2
  %tick = load i32, ptr %tick.at
  %wide.tick = zext i32 %tick to i64
  call void @cinn_tick(ptr %ticks, i64 %wide.tick)
  br label %advance
advance:
  %counted = icmp eq ptr %next, %end
  br i1 %counted, label %counts, label %each
counts:
  br i1 %timed, label %done, label %choose
choose:
  store ptr %entries, ptr %entries.at
  %beyond.one = lshr i64 %more.bits, 1
  %reasons = or i64 %beyond.one, %heavy
  %tiny = icmp eq i64 %reasons, 0
  br i1 %tiny, label %alone, label %together
alone:
  call void @run_entries(ptr %wave, i64 0, i64 %sum)
  ret void
together:
  call void %launch(ptr @run_entries, ptr %wave, i64 %sum)
  ret void
done:
  ret void
}

; Runs a range of a wave's blocks, which count on from each launch to the next.
define internal void @run_entries(ptr %wave, i64 %begin, i64 %end) {
entry:
  %context = alloca [2 x ptr]
  %arguments.at = getelementptr ptr, ptr %context, i64 1
  %entries.at = getelementptr %Wave, ptr %wave, i64 0, i32 1
  %words = load ptr, ptr %wave
  %entries = load ptr, ptr %entries.at
  store ptr %words, ptr %context
  %empty = icmp sge i64 %begin, %end
  br i1 %empty, label %done, label %each
each:
  ; The range is relative to this launch's first block.
  %this = phi ptr [ %entries, %entry ], [ %next, %advance ]
  %from = phi i64 [ %begin, %entry ], [ %next.from, %advance ]
  %to = phi i64 [ %end, %entry ], [ %next.to, %advance ]
  %blocks = call i64 @word_of(ptr %words, ptr %this, i64 1)
  %first = call i64 @llvm.smax.i64(i64 %from, i64 0)
  %last = call i64 @llvm.smin.i64(i64 %to, i64 %blocks)
  %reached = icmp slt i64 %first, %last
  br i1 %reached, label %run, label %advance
run:
  %word = call i64 @word_of(ptr %words, ptr %this, i64 0)
  %task = inttoptr i64 %word to ptr
  %arguments = getelementptr %Entry, ptr %this, i64 1
  store ptr %arguments, ptr %arguments.at
  call void %task(ptr %context, i64 %first, i64 %last)
  br label %advance
advance:
  %next = call ptr @entry_after(ptr %this)
  %next.from = sub i64 %from, %blocks
  %next.to = sub i64 %to, %blocks
  %more = icmp sgt i64 %next.to, 0
  br i1 %more, label %each, label %done
done:
  ret void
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
