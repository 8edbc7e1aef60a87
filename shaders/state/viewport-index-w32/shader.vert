#version 460
#extension GL_ARB_shader_viewport_layer_array : require
layout(location = 0) in vec4 position;
layout(location = 1) in vec4 data;
layout(location = 0) out vec4 v_data;

void main() {
    gl_Position = position;
    v_data = data;
    gl_ViewportIndex = gl_InstanceIndex;
}
