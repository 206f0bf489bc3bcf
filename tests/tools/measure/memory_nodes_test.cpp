#include <boost/test/unit_test.hpp>
#include <map>
#include <string>
#include <vector>

#include "pmukit/tools/metrics/metric_set.hpp"

namespace pmukit {
namespace {

using BytesByScope = std::map<std::string, double>;

/// A metric of 64 bytes a count, where channel n of socket 1 has counted 2^n.
BytesByScope bytes_by_scope(const std::vector<int>& channels, const std::vector<int>& nodes) {
  BoundGroup bound{.group = {.name = "MEM", .events = {{"reads", "UNC_M_CAS_COUNT.RD"}}}};
  bound.group.add_metric({.name = "bytes"}, Formula("64 * reads", "test"));
  bound.inputs["reads"] = {0, "imc"};
  MetricSet metrics;
  metrics.machine.nodes[1] = nodes;
  metrics.add(std::move(bound));
  std::vector<Reading> readings;
  for (const int channel : channels) {
    Reading& reading = readings.emplace_back(Reading{0, Scope::box(1, "imc" + std::to_string(channel))});
    reading.value = 1U << channel;
    reading.status = Status::ok;
  }
  BytesByScope bytes;
  for (const MetricValue& value : metrics.values(readings, 1)) bytes[to_string(value.scope)] = value.value.value_or(-1);
  return bytes;
}

}  // namespace

BOOST_AUTO_TEST_CASE(memory_traffic_comes_by_node_under_sub_numa_clustering) {
  const BytesByScope halves{{"node2", 64 * 7}, {"node3", 64 * 56}, {"socket1", 64 * 63}, {"total", 64 * 63}};
  BOOST_TEST((bytes_by_scope({0, 1, 2, 3, 4, 5}, {2, 3}) == halves));
  // Haswell-EP with two channels on each of its two controllers.
  BOOST_TEST(bytes_by_scope({0, 1, 4, 5}, {2, 3}).at("node3") == 64 * 48);
  // Neither a socket of one node, nor channels that do not divide among the nodes.
  BOOST_TEST(bytes_by_scope({0, 1, 2, 3}, {1}).size() == 2U);
  BOOST_TEST(bytes_by_scope({0, 1, 2}, {2, 3}).size() == 2U);
}

}  // namespace pmukit
