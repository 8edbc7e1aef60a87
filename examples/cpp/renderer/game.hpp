// The game. It fills guest memory with one frame, and knows what that must look like.
#pragma once

#include "guest.hpp"
#include "shaders.hpp"

#include <wavelift.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

namespace game {

using Color = std::array<uint8_t, 3>;

constexpr uint32_t kScreen = 256;
constexpr Color kSky = {16, 20, 48};

// The floor is a grid of cells, kEye below the eye, from kNear to kFar, and kHalfWidth to each side.
constexpr uint32_t kCells = 8;
constexpr float kEye = 1.0f, kNear = 0.75f, kFar = 6.75f, kHalfWidth = 3.0f;
constexpr uint32_t kTexels = 64;

constexpr uint32_t kSparks = 40;
constexpr float kTime = 0.25f;

struct Spark {
    float x, y, radius, speed;
    float color[4];
};

inline Color texel(uint32_t x, uint32_t y) {
    const bool is_dark = (x / 4 + y / 4) % 2 != 0;
    const uint32_t scale = is_dark ? 1 : 3;
    return {uint8_t(scale * (20 + x)), uint8_t(scale * (84 - y)), uint8_t(scale * (20 + y))};
}

inline Spark spark(uint32_t index) {
    const float turn = float(index % 20) * 0.4f + float(index / 20) * 3.14159f;
    Spark made{-0.9f + float(index % 20) * 0.095f, -0.45f, 0.042f, 1.5f * std::sin(turn), {0, 0, 0, 1}};
    for (int channel = 0; channel < 3; ++channel) {
        made.color[channel] = 0.6f + 0.4f * std::cos(turn + 2.1f * float(channel));
    }
    return made;
}

// The colour of a pixel, worked out from the scene with no shader. It has none if it is too near an edge to tell.
inline std::optional<Color> expected(uint32_t column, uint32_t row) {
    const float x = (float(column) + 0.5f) / kScreen * 2 - 1, y = (float(row) + 0.5f) / kScreen * 2 - 1;
    // The spark that is drawn last is on top.
    for (uint32_t index = kSparks; index-- > 0;) {
        const Spark it = spark(index);
        const float distance = std::hypot(x - it.x, y - (it.y + kTime * it.speed)) / it.radius;
        if (std::abs(distance - 1) < 0.03f) {
            return std::nullopt;
        }
        if (distance < 1) {
            const auto byte = [&](int channel) { return uint8_t(std::lround(255 * it.color[channel])); };
            return Color{byte(0), byte(1), byte(2)};
        }
    }
    if (y < 0) {
        return kSky;
    }
    const float depth = kEye / y;
    const float u = (x * depth + kHalfWidth) / (2 * kHalfWidth) * kTexels,
                v = (depth - kNear) / (kFar - kNear) * kTexels;
    if (std::abs(u - std::round(u)) < 0.03f || std::abs(v - std::round(v)) < 0.03f) {
        return std::nullopt;
    }
    const bool is_on_floor = u > 0 && u < kTexels && v > 0 && v < kTexels;
    return is_on_floor ? texel(uint32_t(u), uint32_t(v)) : kSky;
}

class Game {
public:
    explicit Game(guest::Ram &ram) : ram_(ram), spark_buffer_(reserve(kSparks * sizeof(Spark), 1 << 16)) {}

    // The kernel finds the sparks through pointers, so nothing outside it can know which memory it will read.
    guest::Dispatch move_sparks() {
        std::vector<uint64_t> pointers;
        for (uint32_t index = 0; index < kSparks; ++index) {
            pointers.push_back(put(std::vector{spark(index)}, 1 << 12));
        }
        const uint64_t list = put(pointers, 1 << 16);
        uint32_t time;
        std::memcpy(&time, &kTime, sizeof time);
        const guest::Registers registers = {
            {WAVELIFT_REG_COMPUTE_NUM_THREAD_X, kSparks},
            {WAVELIFT_REG_COMPUTE_PGM_RSRC2, 5 << 1}, // USER_SGPR
        };
        return {registers, program(kMoveSparks, {low(list), high(list), low(spark_buffer_), high(spark_buffer_), time}),
                1};
    }

    guest::Draw floor() {
        std::vector<float> vertices;
        std::vector<uint16_t> indices;
        for (uint32_t corner = 0; corner < (kCells + 1) * (kCells + 1); ++corner) {
            const uint32_t column = corner % (kCells + 1), row = corner / (kCells + 1);
            const float u = float(column) / kCells, v = float(row) / kCells;
            vertices.insert(vertices.end(), {(2 * u - 1) * kHalfWidth, kNear + v * (kFar - kNear), u, v});
            if (column < kCells && row < kCells) {
                for (const uint32_t step : {0u, 1u, kCells + 1, 1u, kCells + 2, kCells + 1}) {
                    indices.push_back(uint16_t(corner + step));
                }
            }
        }
        // The floor has a depth of -0.5, which Vulkan alone would clip away.
        const std::vector<float> matrix = {1, 0, 0, 0, 0, 0, -0.5f, 1, 0, kEye, 0, 0};
        const uint64_t buffers =
            put(std::vector{v_sharp(put(vertices), 16, uint32_t(vertices.size() / 4)), v_sharp(put(matrix), 0, 48)});

        // The decal has not been streamed in, so its T# points at nothing.
        const uint64_t textures = put(std::vector{t_sharp(tiled_texture()), t_sharp(0x700000000)});
        const std::vector<uint32_t> nearest_and_clamped = {0222, 0, 0, 0};
        put(nearest_and_clamped, 16);

        const guest::Registers registers = {
            {WAVELIFT_REG_VGT_PRIMITIVE_TYPE, 4},           // A list of triangles
            {WAVELIFT_REG_VGT_INDEX_TYPE, 0},               // 16 bits
            {WAVELIFT_REG_SPI_SHADER_PGM_RSRC2_VS, 2 << 1}, // USER_SGPR
            {WAVELIFT_REG_SPI_SHADER_PGM_RSRC2_PS, 2 << 1}, // USER_SGPR
            {WAVELIFT_REG_SPI_PS_IN_CONTROL, 1},            // NUM_INTERP
        };
        return {with_usual_state(registers),
                program(kFloorVertex, {low(buffers), high(buffers)}),
                program(kFloorPixel, {low(textures), high(textures)}),
                uint32_t(indices.size()),
                *std::max_element(indices.begin(), indices.end()),
                put(indices)};
    }

    guest::Draw sparks() {
        const guest::Registers registers = {
            {WAVELIFT_REG_VGT_PRIMITIVE_TYPE, 1},                           // A list of points
            {WAVELIFT_REG_VGT_GS_OUT_PRIM_TYPE, 2},                         // Triangles
            {WAVELIFT_REG_VGT_SHADER_STAGES_EN, 2 << 3 | 1 << 5 | 1 << 13}, // ES_EN, GS_EN, PRIMGEN_EN
            {WAVELIFT_REG_VGT_GS_ONCHIP_CNTL, 16 | 16 << 11 | 16 << 22},    // 16 points in a group
            {WAVELIFT_REG_VGT_ESGS_RING_ITEMSIZE, sizeof(Spark) / 4},
            {WAVELIFT_REG_VGT_GS_MAX_VERT_OUT, 4},
            {WAVELIFT_REG_GE_NGG_SUBGRP_CNTL, 4}, // PRIM_AMP_FACTOR
            {WAVELIFT_REG_GE_MAX_OUTPUT_PER_SUBGROUP, 64},
            {WAVELIFT_REG_SPI_SHADER_PGM_RSRC2_GS, 4 << 1 | 2 << 19}, // USER_SGPR, LDS_SIZE
            {WAVELIFT_REG_SPI_VS_OUT_CONFIG, 1 << 1},                 // Two parameters
            {WAVELIFT_REG_SPI_PS_IN_CONTROL, 2},                      // NUM_INTERP
            {WAVELIFT_REG_SPI_PS_INPUT_CNTL_0, 1 << 10},              // FLAT_SHADE
            {WAVELIFT_REG_SPI_PS_INPUT_CNTL_1, 1},                    // OFFSET
        };
        const auto buffer = v_sharp(spark_buffer_, sizeof(Spark), kSparks);
        return {with_usual_state(registers),
                program(kSparkGeometry, {buffer.begin(), buffer.end()}),
                program(kSparkPixel, {}),
                kSparks,
                kSparks - 1,
                0};
    }

    // Whether guest memory has what the kernel wrote.
    bool sees_moved_sparks() {
        Spark last;
        std::memcpy(&last, ram_.at(spark_buffer_ + (kSparks - 1) * sizeof last), sizeof last);
        return std::abs(last.y - (spark(kSparks - 1).y + kTime * spark(kSparks - 1).speed)) < 1e-6f;
    }

private:
    static uint32_t low(uint64_t address) { return uint32_t(address); }
    static uint32_t high(uint64_t address) { return uint32_t(address >> 32); }

    static std::array<uint32_t, 4> v_sharp(uint64_t address, uint32_t stride, uint32_t records) {
        return {low(address), high(address) | stride << 16, records, stride != 0 ? 0x11016facu : 0x31016facu};
    }

    static std::array<uint32_t, 8> t_sharp(uint64_t address) {
        const uint32_t rgba8_unorm = 56, tiled_4kb_s = 5, type_2d = 9, xyzw = 07654, last = kTexels - 1;
        return {low(address >> 8), high(address >> 8) | rgba8_unorm << 20 | last << 30, last >> 2 | last << 14,
                xyzw | tiled_4kb_s << 20 | type_2d << 28};
    }

    static guest::Registers with_usual_state(guest::Registers registers) {
        const guest::Registers usual = {
            {WAVELIFT_REG_SPI_SHADER_POS_FORMAT, 4}, // Four components
            {WAVELIFT_REG_PA_CL_CLIP_CNTL, 0},       // Depth runs from -1 to 1
            {WAVELIFT_REG_SPI_PS_INPUT_ENA, 2},      // PERSP_CENTER_ENA
            {WAVELIFT_REG_SPI_PS_INPUT_ADDR, 2},      {WAVELIFT_REG_SPI_SHADER_COL_FORMAT, 9}, // Four floats
            {WAVELIFT_REG_DB_SHADER_CONTROL, 1 << 6},                                          // KILL_ENABLE
        };
        registers.insert(registers.end(), usual.begin(), usual.end());
        return registers;
    }

    uint64_t reserve(uint64_t bytes, uint64_t alignment) {
        const uint64_t address = (next_ + alignment - 1) / alignment * alignment;
        next_ = address + bytes;
        return address;
    }

    template <class T> uint64_t put(const std::vector<T> &items, uint64_t alignment = 256) {
        const uint64_t address = reserve(items.size() * sizeof(T), alignment);
        std::memcpy(ram_.at(address), items.data(), items.size() * sizeof(T));
        return address;
    }

    template <size_t Words> guest::Program program(const uint32_t (&code)[Words], std::vector<uint32_t> user_data) {
        return {put(std::vector<uint32_t>(code, code + Words)), sizeof code, std::move(user_data)};
    }

    uint64_t tiled_texture() {
        const uint64_t address = reserve(4 * kTexels * kTexels, 1 << 16);
        const auto layout =
            wavelift::create(wavelift_image_layout_new, WAVELIFT_TARGET_GFX1013, t_sharp(address).data());
        for (uint32_t index = 0; index < kTexels * kTexels; ++index) {
            const uint32_t x = index % kTexels, y = index / kTexels;
            uint8_t *place = ram_.at(address + wavelift::get(wavelift_image_layout_offset, layout, 0, x, y, 0, 0));
            std::memcpy(place, texel(x, y).data(), 3);
            place[3] = 255;
        }
        return address;
    }

    guest::Ram &ram_;
    uint64_t next_ = guest::kRamAddress;
    uint64_t spark_buffer_;
};

} // namespace game
