; A PAL pipeline with a compute, a vertex and a pixel shader.
target triple = "amdgcn--amdpal"

define amdgpu_cs void @_amdgpu_cs_main(ptr addrspace(1) inreg %out, i32 %thread) {
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %thread
  store i32 %thread, ptr addrspace(1) %at
  ret void
}

define amdgpu_vs void @_amdgpu_vs_main(i32 %vertex) {
  %x = uitofp i32 %vertex to float
  call void @llvm.amdgcn.exp.f32(i32 12, i32 15, float %x, float %x, float 0.0, float 1.0, i1 true, i1 false)
  ret void
}

define amdgpu_ps void @_amdgpu_ps_main(float inreg %red) {
  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %red, float 0.0, float 0.0, float 1.0, i1 true, i1 true)
  ret void
}
