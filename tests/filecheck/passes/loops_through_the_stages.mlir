// RUN: cinn-opt %s -p 'cinn-cpu{until=fused}' | filecheck %s --check-prefix FUSED
// RUN: cinn-opt %s -p 'cinn-cpu{until=sched}' | filecheck %s --check-prefix SCHED
// RUN: cinn-opt %s -p cinn-cpu | cinn-opt | filecheck %s --check-prefix LOOP
// RUN: cinn-opt %s --deny hlir.scan | cinn-opt | filecheck %s --check-prefix HOST

!x = !hlir.tensor<i64[1024]>
!index = !hlir.tensor<i64[]>

// FUSED:      hlir.for i < 100 carrying(
// FUSED-NEXT:   hlir.fusion(
// FUSED-NEXT:     hlir.extent (i)

// The variable is a symbol of the kernel, under a name that none of its loops can have.
// SCHED: loop.index (t)
// SCHED: hlir.for t < 100 carrying(
// SCHED-NEXT: sched.call

// The input is copied, and the first value that is computed is not. The third temporary takes the first's place.
// LOOP:      loop.launch @copy(%x{{.*}}, %[[OLD:[a-z_0-9]*]])
// LOOP-NOT:  @copy
// LOOP:      loop.for t in 0 to 100
// LOOP-NEXT:   loop.alloc scratch at ([[FIRST:[0-9]*]]) : !loop.buffer<i64[1024]>
// LOOP:        loop.alloc scratch at ({{.*}}) : !loop.buffer<i64[1024]>
// LOOP:        loop.alloc scratch at ([[FIRST]]) : !loop.buffer<i64[1024]>
// LOOP-NOT:    @copy
// LOOP:        loop.swap %[[OLD]], %[[NOW:.*]]
// LOOP-NEXT:   loop.swap %[[NOW]], %{{.*}}
// LOOP-NEXT: }
// LOOP-NEXT: loop.alloc output
// LOOP-NEXT: loop.launch @copy(%[[NOW]],

// HOST:      hlir.for i < 100 carrying(
// HOST-NEXT:   hlir.subgraph @subgraph1({{.*}}) extents [i]
// HOST-NEXT:   hlir.scan add {{.*}}cinn.reason
func.func @main(%x: !x) -> !x {
  %start = hlir.neg %x : !x
  %before, %y = hlir.for i < 100 carrying(%old = %x : !x, %now = %start : !x) {
    %step = hlir.extent (i) : !index
    %wide = hlir.broadcast %step : !index -> !x
    %a = hlir.add %old, %wide : !x
    %b = hlir.scan add %a axis 0 : !x -> !x
    %c = hlir.scan add %b axis 0 : !x -> !x
    %d = hlir.scan add %c axis 0 : !x -> !x
    hlir.yield %now, %d : !x, !x
  }
  func.return %y : !x
}
