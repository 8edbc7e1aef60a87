#version 460
layout(location = 0) in vec4 data;
layout(location = 0) out vec4 color0;

void main() {
    color0 = vec4(data.xy, gl_FragCoord.x / 16, gl_FragCoord.z);
}
