// What the adapter uses of VK_KHR_cooperative_matrix and VK_KHR_shader_bfloat16, which Debian 12's
// headers predate. The names are Weft's own, so that newer headers do not clash with them.
#ifndef WEFT_RUNTIME_GPU_VULKAN_EXTENSIONS_H
#define WEFT_RUNTIME_GPU_VULKAN_EXTENSIONS_H

#include <vulkan/vulkan_core.h>

#define WEFT_VK_TYPE_MATRIX_FEATURES ((VkStructureType)1000506000)
#define WEFT_VK_TYPE_MATRIX_SHAPE ((VkStructureType)1000506001)
#define WEFT_VK_TYPE_BF16_FEATURES ((VkStructureType)1000141000)

// VkComponentTypeKHR.
enum {
  WEFT_VK_COMPONENT_F16 = 0,
  WEFT_VK_COMPONENT_F32 = 1,
  WEFT_VK_COMPONENT_I8 = 3,
  WEFT_VK_COMPONENT_I32 = 5,
  WEFT_VK_COMPONENT_U8 = 7,
  WEFT_VK_COMPONENT_U32 = 9,
  WEFT_VK_COMPONENT_BF16 = 1000141000,
};

enum { WEFT_VK_SCOPE_SUBGROUP = 3 };

// VkPhysicalDeviceCooperativeMatrixFeaturesKHR.
typedef struct weft_vk_matrix_features {
  VkStructureType sType;
  void *pNext;
  VkBool32 cooperativeMatrix, cooperativeMatrixRobustBufferAccess;
} weft_vk_matrix_features;

// VkPhysicalDeviceShaderBfloat16FeaturesKHR.
typedef struct weft_vk_bf16_features {
  VkStructureType sType;
  void *pNext;
  VkBool32 shaderBFloat16Type, shaderBFloat16DotProduct, shaderBFloat16CooperativeMatrix;
} weft_vk_bf16_features;

// VkCooperativeMatrixPropertiesKHR.
typedef struct weft_vk_matrix_shape {
  VkStructureType sType;
  void *pNext;
  uint32_t MSize, NSize, KSize;
  int32_t AType, BType, CType, ResultType;
  VkBool32 saturatingAccumulation;
  int32_t scope;
} weft_vk_matrix_shape;

// vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR.
typedef VkResult(VKAPI_PTR *weft_vk_list_shapes)(VkPhysicalDevice physical, uint32_t *count,
                                                 weft_vk_matrix_shape *shapes);

#endif
