; Memory for results and scratch. Every function here needs the GIL, which is the pool's lock.
;
; Small blocks come from malloc. Large ones are mapped, and when freed wait in a list, newest first, so that
; the next call finds its pages already there.

; What lies just before the data. The origin is malloc's pointer, or a %Block.
;                origin bytes
%Header = type { ptr,   i64 }

; The start of a large block.
;               next capacity mapping mapping's length
%Block = type { ptr, i64,     ptr,    i64 }

; The most that the large blocks in use may hold together, and what they hold.
@cinn_memory_limit = global i64 0
@held_bytes = internal global i64 0

@cinn_pool_limit = global i64 0
@cinn_pooled_bytes = global i64 0
@pooled_blocks = internal global i64 0
@pool = internal global ptr null
@turn = internal global i64 0

@no_memory = internal constant [109 x i8]
  c"cannot allocate %llu bytes for a result or scratch: others hold %llu, and this process can have at most %llu\00"

@PyExc_MemoryError = external global ptr
declare ptr @PyErr_Format(ptr, ptr, ...)
declare ptr @malloc(i64)
declare void @free(ptr)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @munmap(ptr, i64)
declare i32 @madvise(ptr, i64, i32)

; Gives memory aligned to 64 bytes, or null. `bytes` is unsigned.
define internal ptr @allocate(i64 %bytes) {
entry:
  %is.small = icmp ult i64 %bytes, $LARGE_BYTES
  br i1 %is.small, label %small, label %check
small:
  ; Room for the header and for aligning, which is quicker than posix_memalign.
  %padded = add i64 %bytes, 80
  %raw = call ptr @malloc(i64 %padded)
  %ahead = getelementptr i8, ptr %raw, i64 79
  %aligned = call ptr @llvm.ptrmask.p0.i64(ptr %ahead, i64 -64)
  br label %got
check:
  ; The system may grant what it could never hold, and kill the process once a kernel writes it.
  %limit = load i64, ptr @cinn_memory_limit
  %held = load i64, ptr @held_bytes
  %wanted = call i64 @llvm.uadd.sat.i64(i64 %held, i64 %bytes)
  %absurd = icmp ugt i64 %wanted, %limit
  br i1 %absurd, label %fail, label %large
large:
  %needed = add i64 %bytes, 4096
  %block = call ptr @take_block(i64 %needed)
  %is.missing = icmp eq ptr %block, null
  %now.held = select i1 %is.missing, i64 %held, i64 %wanted
  store i64 %now.held, ptr @held_bytes
  %turn = load i64, ptr @turn
  %next = add i64 %turn, 1
  store i64 %next, ptr @turn
  %place = urem i64 %turn, $STAGGER_PLACES
  %shift = mul i64 %place, $STAGGER_STEP
  %offset = add i64 %shift, $STAGGER_START
  %staggered = getelementptr i8, ptr %block, i64 %offset
  br label %got
got:
  %origin = phi ptr [ %raw, %small ], [ %block, %large ]
  %data = phi ptr [ %aligned, %small ], [ %staggered, %large ]
  %refused = icmp eq ptr %origin, null
  br i1 %refused, label %fail, label %label
label:
  %origin.at = getelementptr %Header, ptr %data, i64 -1, i32 0
  %bytes.at = getelementptr %Header, ptr %data, i64 -1, i32 1
  store ptr %origin, ptr %origin.at
  store i64 %bytes, ptr %bytes.at
  ret ptr %data
fail:
  ret ptr null
}

; Raises the error for bytes that @allocate has refused.
define internal void @raise_no_memory(i64 %bytes) {
  %kind = load ptr, ptr @PyExc_MemoryError
  %held = load i64, ptr @held_bytes
  %limit = load i64, ptr @cinn_memory_limit
  call ptr (ptr, ptr, ...) @PyErr_Format(ptr %kind, ptr @no_memory, i64 %bytes, i64 %held, i64 %limit)
  ret void
}

; Takes back what @allocate gave, or null.
define internal void @release(ptr %data) {
entry:
  %nothing = icmp eq ptr %data, null
  br i1 %nothing, label %done, label %read
read:
  %origin.at = getelementptr %Header, ptr %data, i64 -1, i32 0
  %bytes.at = getelementptr %Header, ptr %data, i64 -1, i32 1
  %origin = load ptr, ptr %origin.at
  %bytes = load i64, ptr %bytes.at
  %is.small = icmp ult i64 %bytes, $LARGE_BYTES
  br i1 %is.small, label %small, label %large
small:
  call void @free(ptr %origin)
  br label %done
large:
  %held = load i64, ptr @held_bytes
  %still.held = sub i64 %held, %bytes
  store i64 %still.held, ptr @held_bytes
  ; A block that could never stay must not push the others out on its way.
  %capacity.at = getelementptr %Block, ptr %origin, i64 0, i32 1
  %capacity = load i64, ptr %capacity.at
  %limit = load i64, ptr @cinn_pool_limit
  %fits = icmp ule i64 %capacity, %limit
  br i1 %fits, label %keep, label %drop
keep:
  %newest = load ptr, ptr @pool
  store ptr %newest, ptr %origin
  store ptr %origin, ptr @pool
  call void @account(i64 %capacity, i64 1)
  call void @cinn_trim_pool(i64 %limit)
  br label %done
drop:
  call void @unmap_block(ptr %origin)
  br label %done
done:
  ret void
}

; The newest pooled block of the right size class, or a fresh one, or null.
define internal ptr @take_block(i64 %needed) {
entry:
  ; Eight classes to each doubling, so that nearby sizes share blocks.
  %zeros = call i64 @llvm.ctlz.i64(i64 %needed, i1 true)
  %slack = lshr i64 u0x0FFFFFFFFFFFFFFF, %zeros
  %last = or i64 %needed, %slack
  %capacity = add i64 %last, 1
  br label %search
search:
  %link = phi ptr [ @pool, %entry ], [ %block, %compare ]
  %block = load ptr, ptr %link
  %exhausted = icmp eq ptr %block, null
  br i1 %exhausted, label %map, label %compare
compare:
  %has.at = getelementptr %Block, ptr %block, i64 0, i32 1
  %has = load i64, ptr %has.at
  %same = icmp eq i64 %has, %capacity
  br i1 %same, label %reuse, label %search
reuse:
  call void @unlink_block(ptr %link)
  ret ptr %block
map:
  %fresh = call ptr @map_block(i64 %capacity)
  %refused = icmp eq ptr %fresh, null
  br i1 %refused, label %retry, label %done
retry:
  call void @cinn_trim_pool(i64 0)
  %second = call ptr @map_block(i64 %capacity)
  ret ptr %second
done:
  ret ptr %fresh
}

; Unmaps the oldest pooled blocks until at most `limit` bytes are left.
define void @cinn_trim_pool(i64 %limit) {
entry:
  br label %check
check:
  %bytes = load i64, ptr @cinn_pooled_bytes
  %blocks = load i64, ptr @pooled_blocks
  %too.large = icmp ugt i64 %bytes, %limit
  %too.many = icmp ugt i64 %blocks, $POOL_BLOCKS
  %over = or i1 %too.large, %too.many
  br i1 %over, label %walk, label %done
walk:
  %link = phi ptr [ @pool, %check ], [ %block, %walk ]
  %block = load ptr, ptr %link
  %next = load ptr, ptr %block
  %oldest = icmp eq ptr %next, null
  br i1 %oldest, label %evict, label %walk
evict:
  call void @unlink_block(ptr %link)
  call void @unmap_block(ptr %block)
  br label %check
done:
  ret void
}

define internal void @unlink_block(ptr %link) {
  %block = load ptr, ptr %link
  %next = load ptr, ptr %block
  store ptr %next, ptr %link
  %capacity.at = getelementptr %Block, ptr %block, i64 0, i32 1
  %capacity = load i64, ptr %capacity.at
  %change = sub i64 0, %capacity
  call void @account(i64 %change, i64 -1)
  ret void
}

define internal void @account(i64 %bytes, i64 %blocks) {
  atomicrmw add ptr @cinn_pooled_bytes, i64 %bytes monotonic
  atomicrmw add ptr @pooled_blocks, i64 %blocks monotonic
  ret void
}

; A block that can hold a huge page starts on the boundary of one. The slack around it is never touched.
define internal ptr @map_block(i64 %capacity) {
entry:
  %huge = icmp uge i64 %capacity, $HUGE_PAGE_BYTES
  %boundary = select i1 %huge, i64 $HUGE_PAGE_BYTES, i64 1
  %slack = sub i64 %boundary, 1
  %length = add i64 %capacity, %slack
  %mapping = call ptr @mmap(ptr null, i64 %length, i32 $PROT_READ_WRITE, i32 $MAP_PRIVATE_ANONYMOUS, i32 -1, i64 0)
  %refused = icmp eq ptr %mapping, inttoptr (i64 -1 to ptr)
  br i1 %refused, label %fail, label %align
align:
  %ahead = getelementptr i8, ptr %mapping, i64 %slack
  %mask = sub i64 0, %boundary
  %block = call ptr @llvm.ptrmask.p0.i64(ptr %ahead, i64 %mask)
  br i1 %huge, label %advise, label %label
advise:
  call i32 @madvise(ptr %block, i64 %capacity, i32 $MADV_HUGEPAGE)
  br label %label
label:
  %capacity.at = getelementptr %Block, ptr %block, i64 0, i32 1
  %mapping.at = getelementptr %Block, ptr %block, i64 0, i32 2
  %length.at = getelementptr %Block, ptr %block, i64 0, i32 3
  store i64 %capacity, ptr %capacity.at
  store ptr %mapping, ptr %mapping.at
  store i64 %length, ptr %length.at
  ret ptr %block
fail:
  ret ptr null
}

define internal void @unmap_block(ptr %block) {
  %mapping.at = getelementptr %Block, ptr %block, i64 0, i32 2
  %length.at = getelementptr %Block, ptr %block, i64 0, i32 3
  %mapping = load ptr, ptr %mapping.at
  %length = load i64, ptr %length.at
  call i32 @munmap(ptr %mapping, i64 %length)
  ret void
}
