#version 460
layout(location = 0) centroid in vec4 data;
layout(location = 0) out vec4 color0;

void main() {
    color0 = vec4(greaterThan(data.xyz, vec3(-1e-4)), gl_SampleMaskIn[0] / 15.0);
    gl_SampleMask[0] = 7 + int(gl_FragCoord.x);
}
