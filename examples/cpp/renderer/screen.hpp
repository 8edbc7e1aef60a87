// The one colour target that the renderer draws to.
#pragma once

#include "gpu.hpp"

#include <array>

class Screen {
public:
    const VkExtent2D size;
    VkRenderPass render_pass;

    Screen(Gpu &gpu, VkExtent2D extent) : size(extent), gpu_(gpu) {
        auto image_info = vk_struct<VkImageCreateInfo>(VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO);
        image_info.imageType = VK_IMAGE_TYPE_2D;
        image_info.format = VK_FORMAT_R8G8B8A8_UNORM;
        image_info.extent = {size.width, size.height, 1};
        image_info.mipLevels = 1;
        image_info.arrayLayers = 1;
        image_info.samples = VK_SAMPLE_COUNT_1_BIT;
        image_info.usage =
            VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT;
        image_ = gpu.image(image_info, kWhole.aspectMask);
        auto view_info = vk_struct<VkImageViewCreateInfo>(VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO);
        view_info.image = image_;
        view_info.viewType = VK_IMAGE_VIEW_TYPE_2D;
        view_info.format = image_info.format;
        view_info.subresourceRange = kWhole;
        const VkImageView view = gpu.make(vkCreateImageView, vkDestroyImageView, view_info);

        VkAttachmentDescription loaded_and_stored{};
        loaded_and_stored.format = image_info.format;
        loaded_and_stored.samples = image_info.samples;
        loaded_and_stored.initialLayout = VK_IMAGE_LAYOUT_GENERAL;
        loaded_and_stored.finalLayout = VK_IMAGE_LAYOUT_GENERAL;
        const VkAttachmentReference reference{0, VK_IMAGE_LAYOUT_GENERAL};
        VkSubpassDescription subpass{};
        subpass.colorAttachmentCount = 1;
        subpass.pColorAttachments = &reference;
        auto pass_info = vk_struct<VkRenderPassCreateInfo>(VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO);
        pass_info.attachmentCount = 1;
        pass_info.pAttachments = &loaded_and_stored;
        pass_info.subpassCount = 1;
        pass_info.pSubpasses = &subpass;
        render_pass = gpu.make(vkCreateRenderPass, vkDestroyRenderPass, pass_info);
        const VkFramebufferCreateInfo framebuffer_info{
            VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO, nullptr, 0, render_pass, 1, &view, size.width, size.height, 1};
        framebuffer_ = gpu.make(vkCreateFramebuffer, vkDestroyFramebuffer, framebuffer_info);
    }

    void clear(std::array<uint8_t, 3> color) {
        const VkClearColorValue value{{color[0] / 255.0f, color[1] / 255.0f, color[2] / 255.0f, 1}};
        gpu_.submit([&](VkCommandBuffer commands) {
            vkCmdClearColorImage(commands, image_, VK_IMAGE_LAYOUT_GENERAL, &value, 1, &kWhole);
        });
    }

    void begin(VkCommandBuffer commands) const {
        auto info = vk_struct<VkRenderPassBeginInfo>(VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO);
        info.renderPass = render_pass;
        info.framebuffer = framebuffer_;
        info.renderArea.extent = size;
        vkCmdBeginRenderPass(commands, &info, VK_SUBPASS_CONTENTS_INLINE);
    }

    // Four bytes for each pixel, row by row.
    const uint8_t *read() {
        const Buffer pixels = gpu_.buffer(4 * size.width * size.height);
        const VkBufferImageCopy copy{0, 0, 0, {kWhole.aspectMask, 0, 0, 1}, {}, {size.width, size.height, 1}};
        gpu_.submit([&](VkCommandBuffer commands) {
            vkCmdCopyImageToBuffer(commands, image_, VK_IMAGE_LAYOUT_GENERAL, pixels.handle, 1, &copy);
        });
        return pixels.bytes;
    }

private:
    static constexpr VkImageSubresourceRange kWhole = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};

    Gpu &gpu_;
    VkImage image_;
    VkFramebuffer framebuffer_;
};
