// A PS5 shader file with a wave32 pixel shader.
.section .shader_text, "ax"
code:
  s_mov_b32 m0, s1
  v_interp_p1_f32 v2, v0, attr0.x
  v_interp_p2_f32 v2, v1, attr0.x
  v_mac_f32 v2, s0, v2
  exp mrt0 v2, v2, v2, v2 done vm
  s_endpgm
code_end:
  .long 0xbf9f0000

.section .shader_header, "a"
header:
  .ascii "1234"
  .long 0x18
.org 0x18
  .quad context - ., shader - ., special - .
.org 0x40
  .long header_end - header, code_end - code
.org 0x5a
  .byte 1, 5, 2
.org 0x60
context:
  .long 0x1b3, 2       // SPI_PS_INPUT_ENA
  .long 0x1b4, 2       // SPI_PS_INPUT_ADDR
  .long 0x1b6, 0x8001  // SPI_PS_IN_CONTROL
  .long 0x191, 3       // SPI_PS_INPUT_CNTL_0
  .long 0x1c5, 9       // SPI_SHADER_COL_FORMAT
shader:
  .long 0xa, 0xc0001   // SPI_SHADER_PGM_RSRC1_PS
  .long 0xb, 2         // SPI_SHADER_PGM_RSRC2_PS
special:
  .long 0, 0, 0x2d5, 0, 0
header_end:
