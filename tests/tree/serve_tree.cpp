// serve_tree MODEL MOUNTPOINT RUN_FOLDER
//
// Serves a simulated machine as the files that `pmukit --root` opens, so that the Linux implementation runs by real
// pread and pwrite. The machine follows the wall clock, with the mixed workload on every CPU. /run is a link to
// RUN_FOLDER. Writing N to /kill_after sends SIGKILL to whoever makes the Nth write from then on.
#define FUSE_USE_VERSION 31
#include <fuse.h>

#include <chrono>
#include <csignal>
#include <cstring>

#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/sim/sim_machine.hpp"
#include "pmukit/tools/workloads/workload.hpp"

using namespace pmukit;

namespace {

struct Tree {
  sim::SimMachine machine;
  std::string run_folder;
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
  std::uint64_t writes_until_kill = 0;
};

Tree& tree() { return *static_cast<Tree*>(fuse_get_context()->private_data); }

/// The CPU of /dev/cpu/N/NODE, if `node` is that path's.
std::optional<CpuId> cpu_of(std::string_view path, std::string_view node) {
  const auto parts = split(path, '/');
  if (parts.size() != 5 || parts[1] != "dev" || parts[4] != node) return std::nullopt;
  return static_cast<CpuId>(to_number(parts[3]).value_or(0));
}

std::optional<int> access_msr(const char* path, std::uint64_t& value, bool write, std::size_t size, off_t offset) {
  const auto safe = cpu_of(path, "msr_safe");
  const auto cpu = safe ? safe : cpu_of(path, "msr");
  if (!cpu) return std::nullopt;
  if (size != sizeof value) return -EINVAL;
  tree().machine.sleep_until((std::chrono::steady_clock::now() - tree().started).count());
  Access access{msr(*cpu, offset), write, value};
  const int error = tree().machine.access(access, safe ? MsrDriver::msr_safe : MsrDriver::msr);
  value = access.value;
  return error != 0 ? -error : static_cast<int>(size);
}

int get_attributes(const char* path, struct stat* status, fuse_file_info* /*file*/) {
  const bool is_file = tree().machine.files().contains(path);
  const bool is_link = std::strcmp(path, "/run") == 0;
  if (!is_file && !is_link && tree().machine.list(path).empty()) return -ENOENT;
  status->st_mode = is_link ? S_IFLNK | 0777 : is_file ? S_IFREG | 0666 : S_IFDIR | 0755;
  status->st_nlink = 1;
  return 0;
}

int read_link(const char* /*path*/, char* target, std::size_t size) {
  std::snprintf(target, size, "%s", tree().run_folder.c_str());
  return 0;
}

int read_folder(const char* path, void* entries, fuse_fill_dir_t add, off_t /*offset*/, fuse_file_info* /*file*/,
                fuse_readdir_flags /*flags*/) {
  for (const std::string& name : tree().machine.list(path))
    add(entries, name.c_str(), nullptr, 0, fuse_fill_dir_flags{});
  return 0;
}

int read_bytes(const char* path, char* bytes, std::size_t size, off_t offset, fuse_file_info* /*file*/) {
  std::uint64_t value = 0;
  if (const auto result = access_msr(path, value, false, size, offset)) {
    if (*result > 0) std::memcpy(bytes, &value, sizeof value);
    return *result;
  }
  if (const auto cpu = cpu_of(path, "cpuid")) {
    if (size != sizeof(CpuidLeaf)) return -EINVAL;
    const CpuidLeaf leaf = tree().machine.spec().cpuid(tree().machine.spec().cpus[*cpu], offset, offset >> 32);
    std::memcpy(bytes, &leaf, sizeof leaf);
    return sizeof leaf;
  }
  const std::string text = tree().machine.files().at(path) + "\n";
  return static_cast<int>(text.copy(bytes, size, std::min<std::size_t>(offset, text.size())));
}

int write_bytes(const char* path, const char* bytes, std::size_t size, off_t offset, fuse_file_info* /*file*/) {
  const std::string text(trim({bytes, size}));
  if (std::strcmp(path, "/kill_after") == 0) {
    tree().writes_until_kill = to_number(text).value_or(0);
    return static_cast<int>(size);
  }
  std::uint64_t value = 0;
  std::memcpy(&value, bytes, std::min(size, sizeof value));
  auto result = access_msr(path, value, true, size, offset);
  if (!result) result = tree().machine.write_file(path, text) == 0 ? static_cast<int>(size) : -EACCES;
  if (tree().writes_until_kill > 0 && --tree().writes_until_kill == 0) kill(fuse_get_context()->pid, SIGKILL);
  return *result;
}

void* configure(fuse_conn_info* /*connection*/, fuse_config* config) {
  config->direct_io = 1;
  return &tree();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  Tree served{sim::SimMachine(argv[1]), argv[3]};
  sim::SimMachine& machine = served.machine;
  machine.files()["/kill_after"] = "";
  machine.files()["/proc/sys/kernel/random/boot_id"] = "first-boot";
  machine.files()["/dev/cpu/msr_allowlist"] = "";
  for (const CpuId cpu : machine.runnable_cpus()) machine.files()["/dev/cpu/" + std::to_string(cpu) + "/cpuid"] = "";
  Workload mixed = parse_workload("mixed", probe_topology(machine), 0);
  mixed.repeats = Workload::endless;
  machine.run_in_background(to_program(mixed), machine.runnable_cpus());

  fuse_operations operations{};
  operations.getattr = get_attributes;
  operations.readlink = read_link;
  operations.readdir = read_folder;
  operations.read = read_bytes;
  operations.write = write_bytes;
  operations.init = configure;
  std::string foreground = "-f", one_thread = "-s";
  char* arguments[] = {argv[0], foreground.data(), one_thread.data(), argv[2]};
  return fuse_main(4, arguments, &operations, &served);
}
