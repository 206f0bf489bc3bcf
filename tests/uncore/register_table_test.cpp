// The descriptions against uncore-registers.csv, which was compiled from Linux, likwid and PCM.

#include <fmt/core.h>

#include <map>

#include "pmukit/msr/support/file.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tests/support/testing.hpp"
#include "pmukit/tools/sim/sim_machine.hpp"
#include "pmukit/uncore/finder.hpp"

namespace pmukit {
namespace {

using Numbers = std::vector<std::uint64_t>;

struct RegisterRow {
  std::map<std::string, std::string> cells;

  [[nodiscard]] const std::string& operator[](const char* column) const { return cells.at(column); }
  [[nodiscard]] Numbers numbers(const char* column) const {
    Numbers all;
    for (const std::string_view word : words(cells.at(column))) all.push_back(parse_number(word, column));
    return all;
  }
  [[nodiscard]] std::uint64_t number(const char* column) const { return numbers(column).at(0); }
};

/// Commas occur only in the remarks of the last columns, which are not compared.
std::vector<RegisterRow> register_rows() {
  const std::string text = read_file(PMUKIT_REGISTER_TABLE);
  const std::vector<std::string_view> all = lines(trim(text));
  const std::vector<std::string_view> columns = split(all[0], ',');
  std::vector<RegisterRow> rows(all.size() - 1);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const std::vector<std::string_view> cells = split(all[row + 1], ',');
    for (std::size_t i = 0; i < columns.size(); ++i) rows[row].cells[std::string(columns[i])] = cells.at(i);
  }
  return rows;
}

const BoxType& type_of_row(const Uncore& uncore, const RegisterRow& row) {
  std::string name = lower(row["unit"]);
  if (name.empty())
    name = row["linux_pmu"] == "uncore" ? "uncore" : row["linux_pmu"].substr(7, row["linux_pmu"].size() - 8);
  if (row["linux_pmu"].find("free_running") != std::string::npos) name += "_free_running";
  BOOST_REQUIRE(uncore.find(name) != nullptr);
  return *uncore.find(name);
}

void check_style(const BoxType& type, const std::string& style) {
  const std::map<std::string, Numbers> bits{{"frz_en16", {0x1, 0x2, 0x100}},
                                            {"frz8", {0x1, 0x2, 0x100}},
                                            {"frz0", {0x100, 0x200, 0x1}},
                                            {"adl_imc", {0, 0, 0x1}}};
  const FieldSet& fields = type.style.fields;
  BOOST_TEST((Numbers{fields.mask("reset_controls"), fields.mask("reset_counters"), fields.mask("freeze")}) ==
             bits.at(style));
  if (style == "frz_en16") BOOST_TEST((type.style.running & 0x10000) != 0U);
}

void check_type(const BoxType& type, const RegisterRow& row) {
  if (!row["box_ctl_style"].empty()) check_style(type, row["box_ctl_style"]);
  // Only Linux knows Broadwell's third R3QPI. It gets the narrower width of the other two, which is right for both.
  const int narrowed = row["pci_device_id"] == "0x6f3e" ? 4 : 0;
  if (!row["counter_bits"].empty()) BOOST_TEST(type.width + narrowed == static_cast<int>(row.number("counter_bits")));
  if (!row["fixed_bits"].empty()) BOOST_TEST(type.fixed.value().width == static_cast<int>(row.number("fixed_bits")));
  BOOST_REQUIRE(type.fixed.has_value() == !row["fixed_ctl"].empty());
  if (type.fixed) BOOST_TEST(type.fixed->enable == 1ULL << row.number("fixed_enable_bit"));
  const bool found_by_id = row["note"].find("use this row") != std::string::npos;
  BOOST_TEST(type.discovery.value_or(-1) ==
             (row["discovery_type"].empty() || found_by_id ? -1 : static_cast<int>(row.number("discovery_type"))));
  if (!row["linux_pmu"].empty()) {
    const std::string& pmu = row["linux_pmu"];
    BOOST_TEST((pmu == type.perf || pmu == type.perf + "*" || pmu == type.perf + "_" + row["index"]));
  }
  if (row["ctl_valid_mask"].empty()) return;
  BOOST_TEST(type.valid == row.number("ctl_valid_mask"));
  BOOST_TEST(type.enable == (row["ctl_enable_bit"].empty() ? 0 : 1ULL << row.number("ctl_enable_bit")));
  if (row["ctl_mask_linux"].empty()) return;
  // Linux keeps the high half of these in its copy of the event, and then never writes it.
  const bool low_half_only = row["note"].find("ctl+4") != std::string::npos;
  const std::uint64_t kept = row.number("ctl_mask_linux") & type.valid & (low_half_only ? UINT32_MAX : UINT64_MAX);
  BOOST_TEST((type.valid & ~type.enable & ~type.perf_drops) == kept);
}

void check_addresses(const Box& box, const RegisterRow& row, std::uint64_t base) {
  Numbers controls, counters, filters, box_control, fixed;
  for (const BoxCounter& counter : box.general) {
    controls.push_back(counter.control.address - base);
    counters.push_back(counter.counter.address - base);
  }
  for (const Register& counter : box.free_running) counters.push_back(counter.address - base);
  for (const Register& filter : box.filters) filters.push_back(filter.address - base);
  if (box.control) box_control.push_back(box.control->address - base);
  BOOST_TEST(words(to_string(box.first_register())).front() == row["space"]);
  BOOST_TEST(controls == row.numbers("ctl"));
  BOOST_TEST(counters == row.numbers("ctr"));
  BOOST_TEST(filters == row.numbers("filters"));
  BOOST_TEST(box_control == row.numbers("box_ctl"));
  if (!box.fixed) return;
  BOOST_TEST(box.fixed->control.address - base == row.number("fixed_ctl"));
  BOOST_TEST(box.fixed->counter.address - base == row.number("fixed_ctr"));
}

std::string identity_text(const PciIdentity& identity) {
  const int place = identity.device_function.value_or(0);
  return fmt::format("{:#06x}@{}", identity.device_id,
                     identity.device_function ? fmt::format("{:02x}.{}", place >> 3, place & 7) : "");
}

void check_described_box(const BoxType& type, const RegisterRow& row) {
  const auto index = static_cast<int>(row.number("index"));
  BOOST_REQUIRE(index < type.boxes);
  const Register origin{type.space};
  const bool has_filters = type.filter_functions.empty() || index < std::ssize(type.filter_functions);
  const std::vector<std::string_view> base = split(row["mmio_base"], '+');
  check_addresses(lay_out_box(type, index, origin, has_filters ? std::optional(origin) : std::nullopt), row,
                  base.size() == 2 ? parse_number(base[1], "mmio_base") : 0);
  if (type.space == Space::mmio) {
    const MmioWindow& window = type.window.value();
    const std::map<std::uint64_t, std::string> host_bridge_bars{{0x48, "MCHBAR"}, {0x68, "SAFBAR"}};
    BOOST_TEST(base[0] == (window.device_id ? fmt::format("MEM{}_BAR", index / type.per_window)
                                            : host_bridge_bars.at(window.parts.front().offset)));
  }
  if (type.space != Space::pci) return;
  BOOST_TEST(identity_text(type.functions.at(index)) == row["pci_device_id"] + "@" + row["pci_dev_fn"]);
  BOOST_TEST((index < std::ssize(type.filter_functions) ? identity_text(type.filter_functions[index]) : "") ==
             row["filter_pci"]);
}

BOOST_AUTO_TEST_CASE(every_row_of_the_register_table_is_described) {
  std::map<std::uint64_t, Uncore> by_model;
  std::map<const BoxType*, int> rows_of_type;
  const std::vector<RegisterRow> rows = register_rows();
  BOOST_TEST(rows.size() == 753U);
  for (const RegisterRow& row : rows) {
    for (const std::uint64_t model : row.numbers("cpu_models")) {
      if (!by_model.contains(model)) by_model[model] = describe_uncore({"GenuineIntel", 6, static_cast<int>(model)});
      BOOST_TEST_CONTEXT(fmt::format("{:#x} {} {} {}", model, row["unit"], row["kind"], row["index"])) {
        const BoxType& type = type_of_row(by_model[model], row);
        check_type(type, row);
        ++rows_of_type[&type];
        if (type.boxes > 0) check_described_box(type, row);
        if (type.boxes == 0) BOOST_TEST(!row["discovery_type"].empty());
      }
    }
  }
  for (const auto& [model, uncore] : by_model) {
    for (const BoxType& type : uncore.types) {
      if (type.boxes > 0) BOOST_TEST(rows_of_type[&type] == type.boxes, uncore.model << " " << type.name);
    }
  }
}

BOOST_AUTO_TEST_CASE(discovered_boxes_lie_where_the_register_table_says) {
  const std::vector<RegisterRow> rows = register_rows();
  for (const auto& [name, platform] : {std::pair{"sapphirerapids", "spr"}, {"graniterapids", "gnr"}}) {
    sim::SimMachine machine(name);
    Bus bus(machine);
    const Topology topology = probe_topology(machine);
    const Uncore uncore = describe_uncore(topology.model);
    BoxFinder finder(bus, topology, uncore);
    std::map<const BoxType*, std::vector<Box>> found;
    int compared = 0;
    for (const RegisterRow& row : rows) {
      if (row["platform"] != platform || row["ctl"].empty()) continue;
      const BoxType& type = type_of_row(uncore, row);
      if (!found.contains(&type)) found[&type] = finder.find(type, 1);
      for (const Box& box : found[&type]) {
        if (!box.present || (row["index"] != "*" && row["index"] != std::to_string(box.index))) continue;
        BOOST_TEST_CONTEXT(name << " " << box.full_name()) {
          check_addresses(box, row, box.control.value().space == Space::mmio ? box.control->address : 0);
        }
        ++compared;
      }
    }
    BOOST_TEST(compared == 39);
    BOOST_TEST(finder.notes().empty());
  }
}

}  // namespace
}  // namespace pmukit
