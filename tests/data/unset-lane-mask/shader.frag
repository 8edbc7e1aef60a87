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

void main() {
    id = min(uint(gl_FragCoord.y) * 8u + uint(gl_FragCoord.x), 63u);
    base = 0u;
    slot = id;
    v0 = inputs[(base + id + 0u) % 256u];
    v1 = inputs[(base + id + 37u) % 256u];
    v2 = inputs[(base + id + 74u) % 256u];
    v3 = inputs[(base + id + 111u) % 256u];
    u0 = push.z;
    u1 = inputs[push.w % 256u];
    switch (inputs[(v3 & push.y) % 256u] & 3u) {
        case 3u:
            atomicAnd(counters[12u + (v2 & 3u)], u1);
            for (uint k1 = 0u;; k1++) {
                if (k1 > ((v1 + v2) & 3u)) {
                    if (((id & 2u) != 0u)) {
                        v2 ^= work[base + 16u + slot];
                    }
                    if ((((v1 ^ 31u) & 3u) == 0u)) {
                        if (((32u >> (3u & 31u)) < push.y)) {
                            v3 += (push.x ^ (v2 | v0));
                            break;
                        }
                        break;
                    }
                    break;
                }
            }
            break;
        case 0u:
            if (((v1 | id) < v0) && (id == 48u)) {
                for (uint k2 = 0u;; k2++) {
                    if (((u1 < v3) && (v0 < push.y))) {
                        work[base + 16u + slot] += v3;
                        work[base + 16u + slot] = v3 + uint(max(int((v1 * push.y)), int((id ^ u1))));
                        v2 += (k2 - (v1 << (k2 & 31u)));
                    }
                    if (((uint(max(int(push.x), int(push.y))) & 1u) == 0u)) {
                        v3 = v1;
                        v0 = (push.x << (u0 & 31u));
                        if (((v0 < v3) && (u1 < 4294967295u)) && (((k2 * v3) & 2u) != 0u)) {
                            v0 += push.x;
                            finish(); return;
                        }
                    }
                    else {
                        if ((id < 7u) && (id < 47u)) {
                            v3 = inputs[v0 % 256u];
                            discard;
                        }
                        work[base + 16u + slot] = v0 + (uint(findMSB(k2)) | inputs[k2 % 256u]);
                    }
                    if (k2 > (min(id, k2) & 3u)) {
                        v1 = (u1 ^ (v2 % ((v1 & 255u) + 1u)));
                        break;
                    }
                }
                finish(); return;
            }
            work[base + 16u + slot] += uint(float((v1 - push.y) & 1023u) * float((v1 ^ v2) & 1023u));
            if ((id < 34u) && (((v0 % ((u1 & 255u) + 1u)) & 3u) != 0u)) {
                discard;
            }
    }
    finish();
}
