// RUN: cinn-opt %s -p 'hlir-partition{deny="hlir.exp"}' | filecheck %s --check-prefix DENY
// RUN: cinn-opt %s --deny hlir.exp | filecheck %s --check-prefix DENY
// RUN: cinn-opt %s -p 'hlir-partition{allow="hlir.exp","hlir.abs"}' | filecheck %s --check-prefix ALLOW
// RUN: not cinn-opt %s -p 'hlir-partition{deny=exp}' 2>&1 | filecheck %s --check-prefix NAME
// RUN: not cinn-opt %s -p 'cinn-cpu{until=fused},hlir-partition{deny="hlir.exp"}' 2>&1 | filecheck %s --check-prefix LATE
// RUN: cinn-opt %s -p 'hlir-partition{deny="hlir.exp"},hlir-fuse' | filecheck %s --check-prefix FUSE

// DENY-LABEL: func.func @f
// DENY-NEXT:    %a = hlir.subgraph @subgraph0(%x)
// DENY-NEXT:    %b = hlir.exp %a {cinn.reason = "it is on the deny list"}
// DENY-NEXT:    %c = hlir.subgraph @subgraph1(%b)

// ALLOW-LABEL: func.func @f
// ALLOW-NEXT:    %a = hlir.neg %x {cinn.reason = "it is not on the allow list"}
// ALLOW-NEXT:    %c = hlir.subgraph @subgraph0(%a)

// NAME:      error: there is no op `exp` to allow or deny
// NAME-NEXT: did you mean hlir.exp?

// LATE: error: ops can only be kept out at the hlir stage

// A later pass runs on each subgraph, and leaves the host's steps alone.
// FUSE:       builtin.module @subgraph0
// FUSE:         hlir.fusion
// FUSE:       builtin.module @subgraph1
// FUSE:         hlir.fusion
// FUSE-LABEL: func.func @f
// FUSE-NOT:     hlir.fusion
!t = !hlir.tensor<f32[4]>
func.func @f(%x: !t) -> !t {
  %a = hlir.neg %x : !t
  %b = hlir.exp %a : !t
  %c = hlir.abs %b : !t
  func.return %c : !t
}
