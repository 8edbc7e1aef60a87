// Makes the view for a T# and the sampler for an S#, each once. Its images have one sample, and shaders only read them.
#pragma once

#include "gpu.hpp"
#include "guest.hpp"

#include <map>

class Textures {
public:
    Textures(Gpu &gpu, guest::Ram &ram) : gpu_(gpu), ram_(ram) {}

    VkSampler sampler(WaveliftWords s_sharp, WaveliftSamplerUsage usage) {
        VkSampler &sampler = samplers_[key(s_sharp, {usage})];
        if (sampler == VK_NULL_HANDLE) {
            const VkSamplerCreateInfo info =
                wavelift::get(wavelift_sampler_create_info, gpu_.profile, s_sharp.data, usage);
            sampler = gpu_.make(vkCreateSampler, vkDestroySampler, info);
        }
        return sampler;
    }

    VkImageView view(WaveliftWords t_sharp, const WaveliftImageView &wanted) {
        VkImageView &view = views_[key(t_sharp, {wanted.view_type, wanted.usage, wanted.texels, wanted.format})];
        if (view == VK_NULL_HANDLE) {
            view = make_view(t_sharp.data, wanted);
        }
        return view;
    }

private:
    using Key = std::vector<uint32_t>;

    static Key key(WaveliftWords words, Key usage) {
        usage.insert(usage.end(), words.data, words.data + words.count);
        return usage;
    }

    VkImageView make_view(const uint32_t *t_sharp, const WaveliftImageView &wanted) {
        const auto layout = wavelift::create(wavelift_image_layout_new, WAVELIFT_TARGET_GFX1013, t_sharp);
        uint64_t address, bytes;
        wavelift::call(wavelift_image_layout_memory, layout, &address, &bytes);
        const bool is_mapped = bytes <= guest::Ram::mapped_from(address);

        // With no T#, wavelift describes an image of one texel to stand in for it.
        VkImageCreateInfo image_info;
        VkImageViewCreateInfo view_info;
        WaveliftViewChain chain;
        wavelift::call(wavelift_image_create_info, gpu_.profile, is_mapped ? t_sharp : nullptr, &wanted, &image_info,
                       &view_info, &chain);
        expect(image_info.format != VK_FORMAT_UNDEFINED, "this renderer converts no formats");
        const VkImageAspectFlags aspect = view_info.subresourceRange.aspectMask;
        view_info.image = gpu_.image(image_info, aspect);

        for (uint32_t level = 0; level < image_info.mipLevels; ++level) {
            VkBufferImageCopy copy{0, 0, 0, {aspect, level, 0, image_info.arrayLayers}, {}, image_info.extent};
            for (uint32_t *size : {&copy.imageExtent.width, &copy.imageExtent.height, &copy.imageExtent.depth}) {
                *size = std::max(*size >> level, 1u);
            }
            const Buffer texels =
                is_mapped ? detile(layout.get(), level, address, bytes) : gpu_.buffer(16 * image_info.arrayLayers);
            gpu_.submit([&](VkCommandBuffer commands) {
                vkCmdCopyBufferToImage(commands, texels.handle, view_info.image, VK_IMAGE_LAYOUT_GENERAL, 1, &copy);
            });
        }
        return gpu_.make(vkCreateImageView, vkDestroyImageView, view_info);
    }

    Buffer detile(const WaveliftImageLayout *layout, uint32_t level, uint64_t address, uint64_t bytes) {
        const auto region = wavelift::get(wavelift_image_layout_level, layout, level);
        const Buffer packed = gpu_.buffer(wavelift::get(wavelift_image_layout_packed_size, layout, &region));
        wavelift::call(wavelift_image_layout_detile, layout, &region, ram_.at(address), bytes, packed.bytes,
                       packed.size);
        return packed;
    }

    Gpu &gpu_;
    guest::Ram &ram_;
    std::map<Key, VkSampler> samplers_;
    std::map<Key, VkImageView> views_;
};
