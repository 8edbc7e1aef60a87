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

uint f2() {
    v3 += push.y;
    v2 = uint(max(int(v2), int(push.y)));
    return uint(max(int((v1 ^ u0)), int(u0)));
}

void main() {
    id = min(uint(gl_FragCoord.y) * 2u + uint(gl_FragCoord.x), 3u);
    base = 0u;
    slot = id;
    v0 = inputs[(base + id + 0u) % 256u];
    v1 = inputs[(base + id + 37u) % 256u];
    v2 = inputs[(base + id + 74u) % 256u];
    v3 = inputs[(base + id + 111u) % 256u];
    u0 = push.z;
    u1 = inputs[push.w % 256u];
    if (push.x == push.y && push.z == push.w) {
        work[base + 16u + slot] = 0u;
        alias[base + slot] = 0u;
    }
    v0 ^= inputs[inputs[v0 % 256u] % 256u];
    if ((id < 3u)) {
        if (((((push.y & 3u) != 0u) ? push.y : u0) < inputs[u0 % 256u])) {
            v1 ^= work[base + 16u + slot];
            if ((((push.y * u0) & 12u) != 0u) && (id < 1u)) {
                finish(); return;
            }
        }
        else {
            v2 = ((v0 | v0) * (v2 >> (id & 31u)));
        }
    }
    else {
        if ((((u0 & 15u) == 0u) && ((u0 & 12u) == 0u))) {
            uint k1 = 0u;
            do {
                k1++;
                switch (u1 & 3u) {
                    case 2u:
                        v1 += ((id + v3) - bitfieldReverse(push.y));
                        v3 += (k1 & uint(max(int(v2), int(k1))));
                        break;
                    case 3u:
                        v3 ^= ((id & v0) >> ((v1 ^ u0) & 31u));
                        work[base + 16u + slot] += (v2 ^ uint(max(int(u1), int(64u))));
                        break;
                }
            }
            while (!(k1 > ((v2 | push.y) & 3u)));
            v0 ^= 1377766671u;
            if (((v3 < v0) && ((98u & 15u) == 0u))) {
                work[base + 16u + slot] = v2 + v3;
                v0 += (push.y * push.x);
            }
            else {
                work[base + 16u + slot] = v3 + (uint(int(v3) >> (id & 31u)) << (v0 & 31u));
                uint t3 = f2();
                v1 += t3;
            }
        }
        else {
            for (uint k4 = 0u;; k4++) {
                v2 += (v3 | (v1 | v1));
                if (k4 > (id & 3u)) {
                    v0 ^= v3;
                    v0 += min((v3 + u1), (v2 * v2));
                    finish(); return;
                }
                v0 ^= ((v1 & id) * uint(findMSB(k4)));
                work[base + 16u + slot] = v2 + (bitfieldReverse(push.x) >> ((id * u1) & 31u));
            }
        }
        v2 += v0;
        work[base + 16u + slot] += id;
    }
    finish();
}
