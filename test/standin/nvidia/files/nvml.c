// A fake of the driver's library, with what nvidia-ctk, nvidia-container-runtime and nvidia-device-plugin call.
// A GPU exists if its device node does. Symbols bind late, so a program that calls a missing one dies with its name.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, NOT_LOADED = 9, TIMEOUT = 10 };
enum { MAX_GPUS = 8, FIRST_BUS = 3, XID_EVENT = 8, SYSTEM_LEVEL = 50 };

// A handle is the address of one of these, whose index is the GPU's minor number.
static char gpus[MAX_GPUS];
#define MINOR(gpu) ((int)((gpu) - gpus))

static int exists(const char *format, int minor) {
	char path[64];
	snprintf(path, sizeof path, format, minor);
	return access(path, F_OK) == 0;
}

int nvmlInit_v2(void) { return exists("/dev/nvidiactl", 0) ? OK : NOT_LOADED; }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return code == NOT_LOADED ? "Driver Not Loaded" : "Not Supported"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "%s", VERSION) < 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, char **gpu) {
	for (int minor = 0; minor < MAX_GPUS; minor++) {
		if (exists("/dev/nvidia%d", minor) && index-- == 0) {
			*gpu = gpus + minor;
			return OK;
		}
	}
	return NOT_FOUND;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
	char *gpu;
	for (*count = 0; nvmlDeviceGetHandleByIndex_v2(*count, &gpu) == OK;) ++*count;
	return OK;
}

int nvmlDeviceGetUUID(char *gpu, char *text, unsigned size) {
	return snprintf(text, size, "GPU-00000000-0000-0000-0000-00000000000%d", MINOR(gpu)) < 0;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, char **gpu) {
	*gpu = gpus + (uuid[strlen(uuid) - 1] - '0');
	return OK;
}

int nvmlDeviceGetName(char *gpu, char *text, unsigned size) { return snprintf(text, size, "NVIDIA L4") < 0; }
int nvmlDeviceGetMinorNumber(char *gpu, unsigned *minor) { *minor = MINOR(gpu); return OK; }
int nvmlDeviceGetIndex(char *gpu, unsigned *index) { *index = MINOR(gpu); return OK; }
int nvmlDeviceIsMigDeviceHandle(char *gpu, unsigned *is) { *is = 0; return OK; }
int nvmlDeviceGetMigMode(char *gpu, unsigned *current, unsigned *pending) { return NOT_SUPPORTED; }
int nvmlDeviceGetCudaComputeCapability(char *gpu, int *major, int *minor) { *major = 8, *minor = 9; return OK; }
int nvmlDeviceGetTopologyCommonAncestor(char *a, char *b, int *level) { *level = SYSTEM_LEVEL; return OK; }
int nvmlDeviceGetNvLinkState(char *gpu, unsigned link, int *active) { return NOT_SUPPORTED; }

struct memory { unsigned long long total, free, used; };

int nvmlDeviceGetMemoryInfo(char *gpu, struct memory *memory) {
	*memory = (struct memory){23034ULL << 20, 23034ULL << 20, 0};
	return OK;
}

struct pci { char old_address[16]; unsigned domain, bus, device, id, subsystem; char address[32]; };

int nvmlDeviceGetPciInfo_v3(char *gpu, struct pci *pci) {
	*pci = (struct pci){.bus = FIRST_BUS + MINOR(gpu), .id = 0x27b810de};
	return snprintf(pci->address, sizeof pci->address, "00000000:%02X:00.0", pci->bus) < 0;
}

struct event { char *gpu; unsigned long long type, data; unsigned gpu_instance, compute_instance; };

int nvmlEventSetCreate(char **set) { *set = gpus; return OK; }
int nvmlEventSetFree(char *set) { return OK; }
int nvmlDeviceGetSupportedEventTypes(char *gpu, unsigned long long *types) { *types = XID_EVENT; return OK; }
int nvmlDeviceRegisterEvents(char *gpu, unsigned long long types, char *set) { return OK; }

// A GPU whose file a test has made on the node reports Xid 79, "fallen off the bus", once to each process.
int nvmlEventSetWait_v2(char *set, struct event *event, unsigned milliseconds) {
	for (int minor = 0; minor < MAX_GPUS; minor++) {
		if (!gpus[minor] && exists("/driver-root/run/nvidia-xid-%d", minor)) {
			gpus[minor] = 1;
			*event = (struct event){gpus + minor, XID_EVENT, 79, ~0u, ~0u};
			return OK;
		}
	}
	usleep(200 * 1000);
	return TIMEOUT;
}
