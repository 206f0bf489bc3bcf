#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pmukit/msr/attributes.hpp"
#include "pmukit/msr/register.hpp"

struct perf_event_attr;

namespace pmukit {

struct CpuidLeaf {
  std::uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

/// CPUID on one CPU.
using Cpuid = std::function<CpuidLeaf(std::uint32_t leaf, std::uint32_t subleaf)>;

enum class MsrDriver { msr, msr_safe };

struct Access {
  Register reg;
  bool write = false;
  std::uint64_t value = 0;   ///< In for a write, out for a read.
  std::string_view comment;  ///< For the trace.
  int error = 0;             ///< An errno value, out.
  Nanoseconds time = 0;      ///< When it was done, out.
  bool dispensable = false;  ///< If msr-safe denies it, the writes after it are still made.
};

/// One operation of msr-safe's batch ioctl, in the layout of its versions 1.x.
struct MsrBatchOperation {
  std::uint16_t cpu = 0;
  std::uint16_t is_read = 0;
  std::int32_t error = 0;  ///< A negative errno value.
  std::uint32_t address = 0;
  std::uint64_t value = 0;
  std::uint64_t write_mask = 0;
};
static_assert(sizeof(MsrBatchOperation) == 32 && offsetof(MsrBatchOperation, value) == 16);

/// The one seam to the outside. Calls that return int give 0 or an errno value unless they say otherwise. Registers
/// are reached through a Bus, which adds the route, the trace and the dry run, and changed through a Session.
class Machine {
 public:
  virtual ~Machine() = default;

  [[nodiscard]] virtual int access(Access& access, MsrDriver driver) = 0;
  [[nodiscard]] virtual int msr_batch(std::span<MsrBatchOperation> operations) = 0;
  /// Calls `visit` with the CPUID of that CPU. False if the CPU cannot be reached.
  [[nodiscard]] virtual bool with_cpuid(CpuId cpu, const std::function<void(const Cpuid&)>& visit) = 0;

  /// A file of /sys, /proc or /dev, without the white space around it.
  [[nodiscard]] virtual std::optional<std::string> read_file(const std::string& path) = 0;
  [[nodiscard]] virtual int write_file(const std::string& path, const std::string& text) = 0;
  [[nodiscard]] virtual std::optional<std::string> read_attribute(const Attribute& /*attribute*/) { return {}; }
  [[nodiscard]] virtual int write_attribute(const Attribute& /*attribute*/, const std::string& /*value*/) { return 0; }
  [[nodiscard]] virtual bool can_write(const std::string& path) = 0;
  [[nodiscard]] virtual std::vector<std::string> list(const std::string& folder) = 0;
  /// Where an absolute path of this machine lies in our own file system. Nothing if the machine ends with this
  /// process, and so needs neither locks nor a journal.
  [[nodiscard]] virtual std::optional<std::string> local_path(const std::string& path) = 0;

  /// The CPUs that this process could pin itself to: its cpuset.
  [[nodiscard]] virtual std::vector<CpuId> runnable_cpus() = 0;
  /// The CPUs that the calling thread is bound to.
  [[nodiscard]] virtual std::vector<CpuId> bound_cpus() = 0;
  /// Binds the calling thread to these CPUs.
  virtual int bind_to(std::span<const CpuId> cpus) = 0;
  /// A clock that goes on during suspend.
  [[nodiscard]] virtual Nanoseconds now() = 0;
  /// Another of the kernel's clocks, such as that of samples.
  [[nodiscard]] virtual Nanoseconds time_of(clockid_t clock) = 0;
  /// Sleeps until `descriptor` (if not -1) can be read, which it returns, or until `time`. It may wake early.
  virtual bool wait(int descriptor, Nanoseconds time) = 0;

  /// A close-on-exec descriptor, or a negative errno value.
  [[nodiscard]] virtual int perf_open(const perf_event_attr& attr, int pid, CpuId cpu, int group) = 0;
  [[nodiscard]] virtual int perf_ioctl(int descriptor, unsigned long request, unsigned long argument) = 0;
  /// The bytes read, or a negative errno value.
  [[nodiscard]] virtual long perf_read(int descriptor, std::span<std::uint64_t> words) = 0;
  /// The control page and the ring behind it, valid until perf_close; null, with errno set, on failure.
  [[nodiscard]] virtual void* perf_map(int descriptor, std::size_t bytes) = 0;
  virtual void perf_close(int descriptor) = 0;

  [[nodiscard]] virtual bool simulated() const { return false; }
  /// Whether a simulated machine has no model for what this counter, or this perf event, is set to count.
  [[nodiscard]] virtual bool unmodelled(const Register& /*counter*/) { return false; }
  [[nodiscard]] virtual bool unmodelled(int /*perf_descriptor*/) { return false; }
};

/// Owns a descriptor of Machine::perf_open.
class PerfDescriptor {
 public:
  PerfDescriptor(Machine& machine, int number) : machine_(machine), number_(number) {}
  PerfDescriptor(PerfDescriptor&& other) noexcept : machine_(other.machine_), number_(other.release()) {}
  ~PerfDescriptor() {
    if (number_ >= 0) machine_.perf_close(number_);
  }

  [[nodiscard]] Machine& machine() const { return machine_; }
  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] int release() { return std::exchange(number_, -1); }

 private:
  Machine& machine_;
  int number_;
};

}  // namespace pmukit
