#version 460
layout(location = 0) out uvec4 color;
layout(push_constant) uniform Push { uvec4 push; };
layout(binding = 0) readonly buffer Inputs { uint inputs[]; };
layout(binding = 1) coherent buffer Work { uint work[]; };
layout(binding = 2) coherent buffer Alias { uint alias[]; };
layout(binding = 3) buffer Counters { uint counters[]; };
uint id, base, slot, v0, v1, v2, v3, u0, u1;

void finish() {
    color = uvec4(v0, v1, v2 + u0, v3 + u1);
}

uint f3(uint k1) {
    if ((id >= 35u) && (((u1 - k1) & 1u) == 0u)) {
        for (uint k4 = 0u; !(k4 > ((v3 + v0) & 3u)); k4++) {
            if ((id < 46u)) {
                break;
            }
        }
        return (v0 + uint(max(int(v1), int(v1))));
    }
    for (uint k5 = 0u; !(k5 > ((u1 + push.y) & 3u)); k5++) {
        if ((((k1 & 1u) != 0u) || (push.y < v1))) {
            continue;
        }
        work[base + 16u + slot] = v0 + inputs[inputs[k5 % 256u] % 256u];
        if (((v3 | v3) < (k5 ^ v1))) {
            v3 ^= work[base + 16u + slot];
            v3 += (push.y + v0);
        }
        else {
            work[base + 16u + slot] += inputs[push.y % 256u];
        }
    }
    if ((((push.x + 2u) & 2u) == 0u) && (id == 59u)) {
        return inputs[(u0 * v0) % 256u];
    }
    return u0;
}

void main() {
    id = min(uint(gl_FragCoord.y) * 11u + uint(gl_FragCoord.x), 76u);
    base = 0u;
    slot = id;
    v0 = inputs[(base + id + 0u) % 256u];
    v1 = inputs[(base + id + 37u) % 256u];
    v2 = inputs[(base + id + 74u) % 256u];
    v3 = inputs[(base + id + 111u) % 256u];
    u0 = push.z;
    u1 = inputs[push.w % 256u];
    work[base + 16u + slot] += v3;
    v2 += v0;
    work[base + 16u + slot] = v3 + bitfieldReverse((id - u1));
    work[base + 16u + slot] = v0 + (inputs[v1 % 256u] + (push.y - v2));
    v1 ^= work[base + 16u + slot];
    v0 ^= work[base + 16u + slot];
    v2 += ((v0 + v2) >> ((v2 >> (id & 31u)) & 31u));
    v1 ^= work[base + 16u + slot];
    for (uint k1 = 0u;; k1++) {
        for (uint k2 = 0u;; k2++) {
            v2 = ((v0 ^ v1) - id);
            if (k2 > ((v1 + k2) & 3u)) {
                v1 ^= work[base + 16u + slot];
                break;
            }
            v0 += (u0 & push.y);
        }
        if (k1 > (k1 & 3u)) {
            break;
        }
        v1 ^= work[base + 16u + slot];
        uint t6 = f3(k1);
        v3 += t6;
    }
    finish();
}
