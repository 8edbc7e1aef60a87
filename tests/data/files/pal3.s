// A PAL pipeline in version 3, which gives a pixel shader's wave size with the stage and not in SPI_PS_IN_CONTROL.
.text
.globl _amdgpu_ps_main
.type _amdgpu_ps_main,@function
_amdgpu_ps_main:
  s_endpgm

.amdgpu_pal_metadata
amdpal.version: [3, 0]
amdpal.pipelines:
  - .graphics_registers:
      .spi_ps_in_control:
        .num_interps: 1
    .hardware_stages:
      .ps:
        .wavefront_size: 32
.end_amdgpu_pal_metadata
