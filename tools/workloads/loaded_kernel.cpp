#include "pmukit/tools/workloads/loaded_kernel.hpp"

namespace pmukit {
namespace {

class RelaunchedKernel final : public LoadedKernel {
 public:
  RelaunchedKernel(Launcher& launcher, Workload workload, CpuId cpu)
      : launcher_(launcher), workload_(std::move(workload)), cpu_(cpu) {}

  std::unique_ptr<Subject> prepare(std::size_t part, std::uint64_t iterations) override {
    Workload one = workload_;
    one.parts = {workload_.parts[part]};
    one.parts[0].iterations = iterations;
    return launcher_.launch(one, {&cpu_, 1}, std::nullopt);
  }

  [[nodiscard]] bool has_huge_pages() const override { return true; }

 private:
  Launcher& launcher_;
  Workload workload_;
  CpuId cpu_;
};

}  // namespace

std::unique_ptr<LoadedKernel> Launcher::load(const Workload& workload, const KernelOptions& options) {
  return std::make_unique<RelaunchedKernel>(*this, workload, options.cpu);
}

}  // namespace pmukit
