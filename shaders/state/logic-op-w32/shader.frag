#version 460
layout(location = 0) flat in vec4 data;
layout(location = 0) out uvec4 color0;

void main() {
    color0 = uvec4(data * 255);
}
