#include "pmukit/msr/linux_machine.hpp"

#include <cpuid.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <map>
#include <numeric>

#include "pmukit/msr/attributes.hpp"
#include "pmukit/msr/support/affinity.hpp"
#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/mapping.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

struct MsrBatchArray {
  std::uint32_t count;
  std::uint32_t version;
  MsrBatchOperation* operations;
};
constexpr unsigned long msr_batch_request = _IOWR('c', 0xA2, MsrBatchArray);
static_assert(msr_batch_request == 0xC01063A2);
constexpr std::uint64_t page_bytes = 4096;

/// Opens a device, never as a standard stream, not even for a moment in which another thread might print. A descriptor
/// for each CPU and event passes the usual soft limit of 1,024 on a large machine.
template <typename Open>
int open_safely(Open open_one) {
  const StandardStreamsHeld streams;
  const int descriptor = open_one();
  if (descriptor >= 0 || errno != EMFILE) return descriptor;
  raise_open_file_limit();
  return open_one();
}

Descriptor open_file(const std::string& path, int flags) {
  return Descriptor(open_safely([&] { return open(path.c_str(), flags | O_CLOEXEC); }));
}

template <typename Word>
void access_word(char* address, Access& access) {
  auto* word = reinterpret_cast<volatile Word*>(address);
  if (access.write) {
    *word = static_cast<Word>(access.value);
  } else {
    access.value = *word;
  }
}

class LinuxMachine final : public Machine {
 public:
  explicit LinuxMachine(std::string root) : root_(std::move(root)) {}

  int access(Access& access, MsrDriver driver) override {
    const Device* device = open_device(access.reg, driver);
    if (device == nullptr) return errno;
    if (access.write && device->write_error != 0) return device->write_error;
    if (device->mapped) return access_mapped(*device, access);
    const auto offset = static_cast<off_t>(access.reg.address);
    if (!access.write) access.value = 0;
    const ssize_t size =
        TEMP_FAILURE_RETRY(access.write ? pwrite(device->file.get(), &access.value, access.reg.bytes, offset)
                                        : pread(device->file.get(), &access.value, access.reg.bytes, offset));
    if (size < 0) return errno;
    // Without CAP_SYS_ADMIN, configuration space ends after 64 bytes, with no error.
    return size == access.reg.bytes ? 0 : access.reg.space == Space::pci ? EACCES : EIO;
  }

  int msr_batch(std::span<MsrBatchOperation> operations) override {
    if (!batch_) batch_ = open_file(below_root("/dev/cpu/msr_batch"), O_RDONLY);
    MsrBatchArray array{static_cast<std::uint32_t>(operations.size()), 0x10800, operations.data()};
    return batch_ && ioctl(batch_.get(), msr_batch_request, &array) == 0 ? 0 : errno;
  }

  bool with_cpuid(CpuId cpu, const std::function<void(const Cpuid&)>& visit) override {
    if (root_.empty() && with_cpuid_instruction(cpu, visit)) return true;
    const Descriptor file = open_file(below_root(fmt::format("/dev/cpu/{}/cpuid", cpu)), O_RDONLY);
    if (!file) return false;
    visit([&](std::uint32_t leaf, std::uint32_t subleaf) {
      CpuidLeaf result;
      const auto offset = static_cast<off_t>(std::uint64_t{subleaf} << 32 | leaf);
      if (pread(file.get(), &result, sizeof result, offset) < 0) {
        refuse("cannot read CPUID leaf {:#x} of CPU {}: {}", leaf, cpu, error_text(errno));
      }
      return result;
    });
    return true;
  }

  std::optional<std::string> read_file(const std::string& path) override {
    const auto text = try_read_file(below_root(path));
    // msr-safe's version ends in NUL.
    return text ? std::optional<std::string>(trim(text->c_str())) : std::nullopt;
  }

  int write_file(const std::string& path, const std::string& text) override {
    const Descriptor file = open_file(below_root(path), O_WRONLY | O_TRUNC);
    return file ? write_all(file.get(), text + "\n") : errno;
  }

  std::optional<std::string> read_attribute(const Attribute& attribute) override { return attribute.read(root_); }
  int write_attribute(const Attribute& attribute, const std::string& value) override {
    return attribute.write(root_, value);
  }

  bool can_write(const std::string& path) override {
    return faccessat(AT_FDCWD, below_root(path).c_str(), W_OK, AT_EACCESS) == 0;
  }

  std::vector<std::string> list(const std::string& folder) override { return list_folder(below_root(folder)); }
  std::optional<std::string> local_path(const std::string& path) override { return below_root(path); }

  std::vector<CpuId> runnable_cpus() override {
    const AffinityGuard guard;
    std::vector<CpuId> all(max_cpus);
    std::iota(all.begin(), all.end(), 0);
    set_affinity(all);
    return affinity();
  }

  std::vector<CpuId> bound_cpus() override { return affinity(); }
  int bind_to(std::span<const CpuId> cpus) override { return set_affinity(cpus); }

  Nanoseconds now() override { return clock_time(CLOCK_BOOTTIME); }

  Nanoseconds time_of(clockid_t clock) override { return clock_time(clock); }

  bool wait(int descriptor, Nanoseconds time) override {
    // Another measurement of this process may take the wake-up that a signal gives.
    return wait_for(descriptor, std::min(time - now(), second));
  }

  int perf_open(const perf_event_attr& attr, int pid, CpuId cpu, int group) override {
    perf_event_attr copy = attr;  // The kernel may write its own size into it.
    const int descriptor = open_safely(
        [&] { return static_cast<int>(syscall(SYS_perf_event_open, &copy, pid, cpu, group, PERF_FLAG_FD_CLOEXEC)); });
    return descriptor >= 0 ? descriptor : -errno;
  }

  int perf_ioctl(int descriptor, unsigned long request, unsigned long argument) override {
    return ioctl(descriptor, request, argument) >= 0 ? 0 : errno;
  }

  long perf_read(int descriptor, std::span<std::uint64_t> words) override {
    const ssize_t size = read(descriptor, words.data(), words.size_bytes());
    return size >= 0 ? size : -errno;
  }

  void* perf_map(int descriptor, std::size_t bytes) override {
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (start == MAP_FAILED) return nullptr;
    rings_[descriptor] = {start, bytes, getpid()};
    return start;
  }

  void perf_close(int descriptor) override {
    // The child of a fork does not inherit a ring, and may have something else in its place.
    if (const auto ring = rings_.extract(descriptor); ring && ring.mapped().process == getpid())
      munmap(ring.mapped().start, ring.mapped().bytes);
    close(descriptor);
  }

 private:
  struct Ring {
    void* start;
    std::size_t bytes;
    pid_t process;
  };
  struct Device {
    Descriptor file;
    int write_error = 0;  // Why it could be opened for reading only.
    bool mapped = false;
  };

  [[nodiscard]] std::string below_root(const std::string& path) const {
    const bool of_the_process =
        path.starts_with("/proc/") && !path.starts_with("/proc/sys/") && !path.starts_with("/proc/irq");
    return of_the_process ? path : root_ + path;
  }

  const Device* open_device(const Register& reg, MsrDriver driver) {
    const std::tuple key(reg.space, reg.device, driver);
    if (const auto found = devices_.find(key); found != devices_.end()) return &found->second;
    const std::string path = below_root(device_path(reg, driver));
    const int flags = reg.space == Space::mmio ? O_SYNC : 0;
    Device device{open_file(path, O_RDWR | flags)};
    if (!device.file) {
      device.write_error = errno;
      device.file = open_file(path, O_RDONLY | flags);
    }
    struct stat status {};
    if (!device.file || fstat(device.file.get(), &status) != 0) return nullptr;
    device.mapped = reg.space == Space::mmio && S_ISCHR(status.st_mode);
    return &devices_.emplace(key, std::move(device)).first->second;
  }

  int access_mapped(const Device& memory, Access& access) {
    const std::uint64_t page = access.reg.address & ~(page_bytes - 1);
    const int protection = PROT_READ | (memory.write_error == 0 ? PROT_WRITE : 0);
    std::shared_ptr<char>& mapped = pages_[page];
    if (!mapped) mapped = map_memory(page_bytes, protection, MAP_SHARED, memory.file.get(), page);
    if (!mapped) return errno;
    (access.reg.bytes == 4 ? access_word<std::uint32_t>
                           : access_word<std::uint64_t>)(mapped.get() + (access.reg.address - page), access);
    return 0;
  }

  static bool with_cpuid_instruction(CpuId cpu, const std::function<void(const Cpuid&)>& visit) {
    const AffinityGuard guard;
    if (set_affinity({&cpu, 1}) != 0) return false;
    visit([](std::uint32_t leaf, std::uint32_t subleaf) {
      CpuidLeaf result;
      __cpuid_count(leaf, subleaf, result.eax, result.ebx, result.ecx, result.edx);
      return result;
    });
    return true;
  }

  std::string root_;
  std::map<std::tuple<Space, std::uint32_t, MsrDriver>, Device> devices_;
  std::map<std::uint64_t, std::shared_ptr<char>> pages_;
  std::map<int, Ring> rings_;
  Descriptor batch_;
};

}  // namespace

std::string device_path(const Register& reg, MsrDriver driver) {
  if (reg.space == Space::mmio) return "/dev/mem";
  if (reg.space == Space::pci) return fmt::format("/sys/bus/pci/devices/{}/config", pci_name(reg.device));
  return fmt::format("/dev/cpu/{}/{}", reg.device, driver == MsrDriver::msr ? "msr" : "msr_safe");
}

std::unique_ptr<Machine> open_linux_machine(const std::string& root) {
  struct stat status {};
  if (!root.empty() && (stat(root.c_str(), &status) != 0 || !S_ISDIR(status.st_mode))) {
    bad_input("--root must name a folder, and '{}' is none", root);
  }
  return std::make_unique<LinuxMachine>(root);
}

}  // namespace pmukit
