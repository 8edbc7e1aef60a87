; An HSA code object with two kernels, not linked.
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @first(ptr addrspace(1) %out) !reqd_work_group_size !0 {
  store i32 1, ptr addrspace(1) %out
  ret void
}

define amdgpu_kernel void @"../second"(ptr addrspace(1) %out) {
  store i32 2, ptr addrspace(1) %out
  ret void
}

!0 = !{i32 8, i32 4, i32 1}
