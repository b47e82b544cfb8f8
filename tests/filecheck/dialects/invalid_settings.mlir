// RUN: cinn-opt %s --split-input-file --verify-diagnostics | filecheck %s

// The attributes of a module.

// CHECK: error: cinn.stage is "llvm", not one of hlir, fused, sched, loop
builtin.module attributes {cinn.stage = "llvm"} {}

// -----

// CHECK: error: cinn.options has opt_level = 7, but the levels are 0 to 3
builtin.module attributes {cinn.options = {opt_level = 7}} {}

// -----

// CHECK: error: cinn.target cannot hold threads = 4
builtin.module attributes {cinn.target = {threads = 4}} {}

// -----

// CHECK: error: cinn.target has triple = "mips-linux", but the targets are x86_64 and aarch64
builtin.module attributes {cinn.target = {triple = "mips-linux"}} {}

// -----

// CHECK: error: cinn.target has cpu = "z80", which is no known processor
builtin.module attributes {cinn.target = {cpu = "z80"}} {}

// -----

// CHECK: error: cinn.target has the feature "avx2", but each is + or -
builtin.module attributes {cinn.target = {features = "avx2"}} {}

// -----

// CHECK: error: cinn.target has both +avx2 and -avx
builtin.module attributes {cinn.target = {features = "+avx2,-avx"}} {}

// -----

// CHECK: error: cinn.target has vector_bytes = 24, but a vector has 16, 32 or 64
builtin.module attributes {cinn.target = {vector_bytes = 24}} {}

// -----

// CHECK: error: cinn.target has tasks = 0, but it must be from 1 to
builtin.module attributes {cinn.target = {tasks = 0}} {}

// -----

// CHECK: error: cinn.target has arch = "hopper", but an architecture is written as "sm_90" is
builtin.module attributes {cinn.target = {arch = "hopper"}} {}

// -----

// An `arch` makes it a GPU, which has none of a CPU's fields.
// CHECK: error: cinn.target cannot hold vector_bytes = 32
builtin.module attributes {cinn.target = {arch = "sm_90", vector_bytes = 32}} {}

// -----

// CHECK: error: cinn.target has threads = 48, but a block is whole warps of 32
builtin.module attributes {cinn.target = {arch = "sm_90", threads = 48}} {}

// -----

// CHECK: error: cinn.target has max_row_threads = 2048, but it must be from 32 to 1024
builtin.module attributes {cinn.target = {arch = "sm_90", max_row_threads = 2048}} {}

// -----

// CHECK: error: cinn.target has shared_bytes = 65536, but it must be from 1 to
builtin.module attributes {cinn.target = {arch = "sm_90", shared_bytes = 65536}} {}

// -----

// CHECK: error: cinn.options cannot hold grid_reduce = "no"
builtin.module attributes {cinn.options = {grid_reduce = "no"}} {}
