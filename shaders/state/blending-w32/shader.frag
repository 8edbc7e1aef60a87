#version 460
layout(location = 0) in vec4 data;
layout(location = 0) out vec4 color0;
layout(location = 1) out vec4 color1;
layout(location = 2) out vec4 color2;
layout(location = 3) out vec4 color3;
layout(location = 4) out vec4 color4;
layout(location = 5) out vec4 color5;

void main() {
    color0 = data;
    color1 = data;
    color2 = data;
    color3 = data;
    color4 = data;
    color5 = data;
}
