// Renders a game's frame on Vulkan as an emulator would, checks its pixels, and writes it as a picture.
//
//     renderer PICTURE.ppm [FEATURE...]
//
// Each FEATURE, such as meshShader, is left off on the device. docs/embedding.md is the guide to these files.

#include "game.hpp"
#include "renderer.hpp"

#include <fstream>

namespace {

void write_picture(const char *path, const uint8_t *pixels) {
    std::ofstream file(path, std::ios::binary);
    file << "P6\n" << game::kScreen << ' ' << game::kScreen << "\n255\n";
    for (uint32_t index = 0; index < game::kScreen * game::kScreen; ++index) {
        file.write(reinterpret_cast<const char *>(pixels + 4 * index), 3);
    }
    expect(file.flush().good(), "the picture cannot be written");
}

void check_pixels(const uint8_t *pixels) {
    const auto is_near = [](uint8_t a, uint8_t b) { return std::abs(a - b) <= 1; };
    uint32_t checked = 0, wrong = 0;
    for (uint32_t index = 0; index < game::kScreen * game::kScreen; ++index) {
        if (const auto color = game::expected(index % game::kScreen, index / game::kScreen)) {
            ++checked;
            wrong += !std::equal(color->begin(), color->end(), pixels + 4 * index, is_near);
        }
    }
    std::printf("%u of %u checked pixels are wrong\n", wrong, checked);
    expect(wrong == 0, "the picture is wrong");
}

void run(const char *picture, const std::vector<const char *> &without) {
    std::printf("wavelift %s\n", wavelift_version());
    guest::Ram ram;
    game::Game game(ram);
    const guest::Dispatch move_sparks = game.move_sparks();
    const guest::Draw floor = game.floor();
    const guest::Draw sparks = game.sparks();

    Gpu gpu(without);
    Screen screen(gpu, {game::kScreen, game::kScreen});
    Renderer renderer(gpu, ram, screen);
    // The second frame finds every shader, pipeline and page in place.
    for (int frame = 1; frame <= 2; ++frame) {
        std::printf("frame %d\n", frame);
        screen.clear(game::kSky);
        renderer.dispatch(move_sparks);
        renderer.draw(floor);
        renderer.draw(sparks);
        const uint8_t *pixels = screen.read();
        write_picture(picture, pixels);
        check_pixels(pixels);
    }
    expect(game.sees_moved_sparks(), "the guest has not got what the dispatch wrote");
}

} // namespace

int main(int count, char **arguments) {
    try {
        expect(count > 1, "usage: renderer PICTURE.ppm [FEATURE...]");
        run(arguments[1], {arguments + 2, arguments + count});
    } catch (const std::exception &error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return 1;
    }
}
