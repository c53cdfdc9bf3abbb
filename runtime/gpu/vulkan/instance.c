// Opens the Vulkan loader, and finds out which devices there are and which one to use.
#include "runtime/gpu/vulkan/device.h"
#include "runtime/os/libc.h"

enum { MOST_NAMES = 32, LIST_BYTES = 1024 };

static const char *explain(VkResult result) {
  switch (result) {
  case VK_ERROR_OUT_OF_HOST_MEMORY: return "the host is out of memory";
  case VK_ERROR_OUT_OF_DEVICE_MEMORY: return "the device is out of memory";
  case VK_ERROR_INITIALIZATION_FAILED: return "the driver could not start or has no device";
  case VK_ERROR_DEVICE_LOST:
    return "the device was lost, as when a kernel runs past the driver's time limit; free its "
           "buffers and call halide_device_release to start again";
  case VK_ERROR_LAYER_NOT_PRESENT:
    return "a layer that HL_VK_LAYERS or VK_INSTANCE_LAYERS names is not installed";
  case VK_ERROR_EXTENSION_NOT_PRESENT: return "an extension is missing; see HL_VK_EXTENSIONS";
  case VK_ERROR_INCOMPATIBLE_DRIVER:
    return "no Vulkan driver is installed; install the GPU vendor's, or Mesa's "
           "(mesa-vulkan-drivers)";
  case VK_ERROR_TOO_MANY_OBJECTS: return "the driver has too many objects";
  default: return "the driver refused";
  }
}

WEFT_INTERNAL bool weft_vk_check(weft_gpu_link *link, const char *what, VkResult result) {
  return result >= 0 ||
         weft_gpu_fail(link, "%s failed (VkResult %d): %s", what, result, explain(result));
}

// ---- Devices

// In order of preference, by the names that HL_VK_DEVICE_TYPE takes.
static const struct {
  VkPhysicalDeviceType type;
  const char *name;
} kinds[] = {
    {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "discrete-gpu"},
    {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, "integrated-gpu"},
    {VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, "virtual-gpu"},
    {VK_PHYSICAL_DEVICE_TYPE_CPU, "cpu"},
    {VK_PHYSICAL_DEVICE_TYPE_OTHER, "other"},
};
enum { GPU_KINDS = 3, KINDS = sizeof kinds / sizeof *kinds };

static int kind_of(VkPhysicalDeviceType type) {
  int kind = 0;
  while (kind < KINDS - 1 && kinds[kind].type != type) kind++;
  return kind;
}

WEFT_INTERNAL const char *weft_vk_device_kind(VkPhysicalDeviceType type) {
  return kinds[kind_of(type)].name;
}

// Devices that are too old come last, and explain that if they are all there is.
static int rank_of(const weft_vk_instance *instance, VkPhysicalDevice physical) {
  VkPhysicalDeviceProperties properties;
  instance->GetPhysicalDeviceProperties(physical, &properties);
  return kind_of(properties.deviceType) + (properties.apiVersion < VK_API_VERSION_1_1 ? KINDS : 0);
}

static bool list_devices(weft_gpu_link *link, weft_vk_instance *instance) {
  VkPhysicalDevice found[WEFT_VK_MOST_DEVICES];
  uint32_t count = WEFT_VK_MOST_DEVICES;
  if (!weft_vk_check(link, "vkEnumeratePhysicalDevices",
                     instance->EnumeratePhysicalDevices(instance->handle, &count, found)))
    return false;
  for (int rank = 0; rank < 2 * KINDS; rank++)
    for (uint32_t i = 0; i < count; i++)
      if (rank_of(instance, found[i]) == rank) instance->physical[instance->count++] = found[i];
  return count || weft_gpu_fail(link, "the installed Vulkan drivers have no device");
}

WEFT_INTERNAL int weft_vk_preferred_device(weft_gpu_link *link, const weft_vk_instance *instance) {
  const char *wanted = getenv("HL_VK_DEVICE_TYPE");
  if (!wanted || !*wanted) return 0;

  char present[LIST_BYTES] = "";
  for (int i = 0; i < instance->count; i++) {
    int kind = rank_of(instance, instance->physical[i]) % KINDS;
    if (!strcmp(wanted, kinds[kind].name) || (!strcmp(wanted, "gpu") && kind < GPU_KINDS)) return i;
    weft_append(present, sizeof present, "%s%s", i ? ", " : "", kinds[kind].name);
  }
  weft_gpu_fail(link, "HL_VK_DEVICE_TYPE asks for a device of type \"%s\", but there is only: %s",
                wanted, present);
  return -1;
}

// ---- The instance

typedef struct Names {
  char text[LIST_BYTES];
  const char *items[MOST_NAMES + 1]; // One is kept free.
  uint32_t count;
} Names;

static void read_names(const char *variable, Names *names) {
  const char *value = getenv(variable);
  (void)snprintf(names->text, sizeof names->text, "%s", value ? value : "");
  static const char separators[] = ":;, ";
  names->count = 0;
  for (char *at = names->text; *(at += strspn(at, separators)) && names->count < MOST_NAMES;) {
    names->items[names->count++] = at;
    at += strcspn(at, separators);
    if (*at) *at++ = 0;
  }
}

static bool has_extension(PFN_vkGetInstanceProcAddr find, const char *name) {
  PFN_vkEnumerateInstanceExtensionProperties enumerate =
      (PFN_vkEnumerateInstanceExtensionProperties)find(NULL,
                                                       "vkEnumerateInstanceExtensionProperties");
  uint32_t count = 0;
  if (!enumerate || enumerate(NULL, &count, NULL) < 0) return false;
  VkExtensionProperties *all = calloc(count + 1, sizeof *all);
  bool found = false;
  if (all && enumerate(NULL, &count, all) >= 0)
    for (uint32_t i = 0; i < count; i++) found |= !strcmp(all[i].extensionName, name);
  free(all);
  return found;
}

static bool create_instance(weft_gpu_link *link, PFN_vkGetInstanceProcAddr find,
                            weft_vk_instance *instance) {
  PFN_vkEnumerateInstanceVersion version =
      (PFN_vkEnumerateInstanceVersion)find(NULL, "vkEnumerateInstanceVersion");
  PFN_vkCreateInstance create = (PFN_vkCreateInstance)find(NULL, "vkCreateInstance");
  if (!create || !version || version(&instance->version) < 0 ||
      instance->version < VK_API_VERSION_1_1)
    return weft_gpu_fail(link, "the Vulkan loader is older than 1.1; update libvulkan");

  Names layers, extensions;
  read_names("HL_VK_LAYERS", &layers);
  read_names("HL_VK_EXTENSIONS", &extensions);
  // Without this the loader hides drivers such as MoltenVK.
  bool portability = has_extension(find, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
  if (portability)
    extensions.items[extensions.count++] = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;

  VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Weft",
                                   .apiVersion = instance->version < VK_API_VERSION_1_2
                                                     ? VK_API_VERSION_1_1
                                                     : VK_API_VERSION_1_2};
  VkInstanceCreateInfo info = {
      VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
      .flags = portability ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
      .pApplicationInfo = &application,
      .enabledLayerCount = layers.count,
      .ppEnabledLayerNames = layers.items,
      .enabledExtensionCount = extensions.count,
      .ppEnabledExtensionNames = extensions.items,
  };
  VkInstance handle = NULL;
  if (!weft_vk_check(link, "vkCreateInstance", create(&info, NULL, &handle))) return false;
  instance->handle = handle;
  // The loader would unload the drivers with their last instance.
  weft_keep_libraries_with("vk_icdGetInstanceProcAddr");
  return true;
}

static PFN_vkGetInstanceProcAddr open_loader(weft_gpu_link *link) {
  // Never closed: drivers leave threads and exit handlers behind.
  char why[sizeof link->why] = "";
  void *library = weft_open_driver(WEFT_DRIVER_VULKAN, why, sizeof why);
  void *find = library ? weft_find_symbol(library, "vkGetInstanceProcAddr") : NULL;
  if (!find)
    weft_gpu_fail(link, "cannot open the Vulkan loader: %s",
                  library ? "it has no vkGetInstanceProcAddr" : why);
  return (PFN_vkGetInstanceProcAddr)find;
}

static void find_functions(PFN_vkGetInstanceProcAddr find, weft_vk_instance *instance){
#define X(name) instance->name = (PFN_vk##name)find(instance->handle, "vk" #name);
    WEFT_VK_INSTANCE_FUNCTIONS(X)
#undef X
}

WEFT_INTERNAL bool weft_vk_adopt_instance(weft_gpu_link *link, weft_vk_instance *instance,
                                          VkInstance handle) {
  PFN_vkGetInstanceProcAddr find = open_loader(link);
  *instance = (weft_vk_instance){handle};
  if (find) find_functions(find, instance);
  return find;
}

WEFT_INTERNAL PFN_vkVoidFunction weft_vk_find_function(weft_gpu_link *link,
                                                       const weft_vk_instance *instance,
                                                       const char *name) {
  PFN_vkGetInstanceProcAddr find = open_loader(link);
  return find ? find(instance->handle, name) : NULL;
}

WEFT_INTERNAL bool weft_vk_open_instance(weft_gpu_link *link, weft_vk_instance *instance) {
  PFN_vkGetInstanceProcAddr find = open_loader(link);
  if (!find || !create_instance(link, find, instance)) return false;
  find_functions(find, instance);
  if (list_devices(link, instance)) return true;
  weft_vk_close_instance(instance);
  return false;
}

WEFT_INTERNAL void weft_vk_close_instance(weft_vk_instance *instance) {
  if (instance->handle) instance->DestroyInstance(instance->handle, NULL);
  *instance = (weft_vk_instance){0};
}
