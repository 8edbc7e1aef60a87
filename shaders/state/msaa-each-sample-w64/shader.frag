#version 460
layout(location = 0) sample in vec4 data;
layout(location = 0) out vec4 color0;

void main() {
    color0 = vec4(data.x, gl_SampleID / 3.0, fract(gl_FragCoord.xy));
}
