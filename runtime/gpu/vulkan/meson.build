vulkan_sources = []
