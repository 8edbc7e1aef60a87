// Builds a pipeline and its layout from modules.
#pragma once

#include "gpu.hpp"
#include "screen.hpp"

struct Pipeline {
    struct Stage {
        const WaveliftModule *module;
        VkShaderStageFlagBits flag;
        WaveliftReflection reflection{};
        VkPushConstantRange push_constants{};
    };

    // What a draw asks of its pipeline. A compute pipeline has none of it.
    struct State {
        WaveliftPass pass;
        bool clamps_depth;
    };

    std::vector<Stage> stages;
    VkPipelineBindPoint point;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline handle;

    Pipeline(Gpu &gpu, const Screen &screen, std::vector<Stage> modules, const State &state)
        : stages(std::move(modules)) {
        make_layout(gpu);
        std::vector<VkPipelineShaderStageCreateInfo> infos;
        std::vector<VkPipelineShaderStageRequiredSubgroupSizeCreateInfo> sizes(stages.size());
        for (size_t index = 0; index < stages.size(); ++index) {
            infos.push_back(stage_info(gpu, stages[index], sizes[index]));
        }
        const bool computes = stages[0].flag == VK_SHADER_STAGE_COMPUTE_BIT;
        point = computes ? VK_PIPELINE_BIND_POINT_COMPUTE : VK_PIPELINE_BIND_POINT_GRAPHICS;
        handle = gpu.own(computes ? make_compute(gpu, infos[0]) : make_graphics(gpu, screen, infos, state),
                         vkDestroyPipeline);
    }

private:
    void make_layout(Gpu &gpu) {
        std::vector<VkDescriptorSetLayoutBinding> bindings;
        std::vector<VkPushConstantRange> ranges;
        for (Stage &stage : stages) {
            stage.reflection = wavelift::get(wavelift_module_reflection, stage.module);
            std::vector<VkDescriptorSetLayoutBinding> own(stage.reflection.binding_count);
            stage.push_constants =
                wavelift::get(wavelift_module_layout, stage.module, stage.flag, 0, own.data(), nullptr, own.size());
            bindings.insert(bindings.end(), own.begin(), own.end());
            if (stage.push_constants.size != 0) {
                ranges.push_back(stage.push_constants);
            }
        }
        auto set_info = vk_struct<VkDescriptorSetLayoutCreateInfo>(VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
        set_info.bindingCount = uint32_t(bindings.size());
        set_info.pBindings = bindings.data();
        set_layout = gpu.make(vkCreateDescriptorSetLayout, vkDestroyDescriptorSetLayout, set_info);
        const VkPipelineLayoutCreateInfo info{VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                              nullptr,
                                              0,
                                              1,
                                              &set_layout,
                                              uint32_t(ranges.size()),
                                              ranges.data()};
        layout = gpu.make(vkCreatePipelineLayout, vkDestroyPipelineLayout, info);
    }

    static VkPipelineShaderStageCreateInfo stage_info(Gpu &gpu, const Stage &stage,
                                                      VkPipelineShaderStageRequiredSubgroupSizeCreateInfo &size) {
        const WaveliftWords code = stage.reflection.spirv;
        const VkShaderModuleCreateInfo code_info{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0,
                                                 4 * code.count, code.data};
        auto info = vk_struct<VkPipelineShaderStageCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO);
        info.stage = stage.flag;
        info.module = gpu.make(vkCreateShaderModule, vkDestroyShaderModule, code_info);
        info.pName = "main";
        if (stage.reflection.required_subgroup_size != 0) {
            size.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO;
            size.requiredSubgroupSize = stage.reflection.required_subgroup_size;
            info.pNext = &size;
            info.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
        }
        return info;
    }

    VkPipeline make_compute(Gpu &gpu, const VkPipelineShaderStageCreateInfo &stage) const {
        auto info = vk_struct<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
        info.stage = stage;
        info.layout = layout;
        VkPipeline made;
        check_vk(vkCreateComputePipelines(gpu.device, VK_NULL_HANDLE, 1, &info, nullptr, &made));
        return made;
    }

    // An emulator takes culling, the tests and blending from the guest's registers.
    VkPipeline make_graphics(Gpu &gpu, const Screen &screen, const std::vector<VkPipelineShaderStageCreateInfo> &infos,
                             const State &state) const {
        const auto no_attributes =
            vk_struct<VkPipelineVertexInputStateCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO);
        const VkPipelineInputAssemblyStateCreateInfo assembly{
            VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO, nullptr, 0,
            VkPrimitiveTopology(state.pass.vulkan_topology), state.pass.restarts};
        const VkRect2D scissor{{}, screen.size};
        const VkPipelineViewportStateCreateInfo viewports{
            VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO, nullptr, 0, 1, nullptr, 1, &scissor};
        auto rasterization = vk_struct<VkPipelineRasterizationStateCreateInfo>(
            VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO);
        rasterization.depthClampEnable = state.clamps_depth;
        rasterization.lineWidth = 1;
        auto samples =
            vk_struct<VkPipelineMultisampleStateCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO);
        samples.rasterizationSamples = VK_SAMPLE_COUNT_1_BIT;
        VkPipelineColorBlendAttachmentState target{};
        target.colorWriteMask = 0xf;
        auto blend =
            vk_struct<VkPipelineColorBlendStateCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO);
        blend.attachmentCount = 1;
        blend.pAttachments = &target;
        const VkDynamicState viewport = VK_DYNAMIC_STATE_VIEWPORT;
        const VkPipelineDynamicStateCreateInfo dynamic{VK_STRUCTURE_TYPE_PIPELINE_DYNAMIC_STATE_CREATE_INFO, nullptr, 0,
                                                       1, &viewport};

        auto info = vk_struct<VkGraphicsPipelineCreateInfo>(VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO);
        info.stageCount = uint32_t(infos.size());
        info.pStages = infos.data();
        info.pVertexInputState = &no_attributes;
        info.pInputAssemblyState = &assembly;
        info.pViewportState = &viewports;
        info.pRasterizationState = &rasterization;
        info.pMultisampleState = &samples;
        info.pColorBlendState = &blend;
        info.pDynamicState = &dynamic;
        info.layout = layout;
        info.renderPass = screen.render_pass;
        VkPipeline made;
        check_vk(vkCreateGraphicsPipelines(gpu.device, VK_NULL_HANDLE, 1, &info, nullptr, &made));
        return made;
    }
};
