#include "pmukit/uncore/encoder.hpp"

#include <fmt/core.h>
#include <rapidcheck.h>

#include "pmukit/eventdb/generation.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tests/support/testing.hpp"
#include "pmukit/uncore/thread_filter.hpp"

namespace pmukit {
namespace {

Event encode_for(const std::string& model, const BoxEventSpec& spec) {
  static std::map<std::string, std::unique_ptr<BoxEncoder>> encoders;
  if (!encoders.contains(model)) encoders[model] = box_encoder(parse_model("GenuineIntel-6-" + model));
  return encoders[model]->encode(spec);
}

/// "unit/a=1,b".
BoxEventSpec raw_spec(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '/');
  BoxEventSpec spec{.unit = std::string(parts[0])};
  for (const std::string_view term : parts.size() > 1 ? split(parts[1], ',') : std::vector<std::string_view>()) {
    const std::vector<std::string_view> sides = split(term, '=');
    spec.terms.push_back(
        {std::string(sides[0]), sides.size() > 1 ? std::optional<std::string>(sides[1]) : std::nullopt});
  }
  return spec;
}

std::string summary(const Event& event) {
  std::string text = event.unit + (event.box ? fmt::format("[{}] ", *event.box) : " ");
  if (event.fixed) return text + "fixed";
  if (event.free_running) return text + fmt::format("free {}", *event.free_running);
  text += hex(event.encoding.config);
  for (const Extra& extra : event.encoding.extra) text += fmt::format(" {}={:#x}", extra.name, extra.value);
  return text + (event.incomplete.empty() ? "" : " incomplete");
}

struct EncodingCase {
  const char* model;
  const char* text;
  const char* expected;
};

BOOST_AUTO_TEST_CASE(terms_reach_their_bits) {
  for (const EncodingCase& one : std::vector<EncodingCase>{
           {"3F", "uncore_ha_1/event=0x3e,umask=0x3", "ha[1] 0x33e"},
           {"3F", "uncore_cbox/event=0x35,umask=0x1,filter_opc=0x182", "cbox 0x135 filter1=0x18200000"},
           {"3F", "CBOX3/event=0x35,umask=0x41,opcode=DRd,nid=2,nc", "cbox[3] 0x4135 filter1=0x58200002"},
           {"3F", "cbox/event=0x35,umask=0x1", "cbox 0x135 filter1=0x0 incomplete"},
           {"3F", "cbox/event=0x37,umask=0x40", "cbox 0x4037 incomplete"},
           {"3F", "cbox/event=0x35,umask=0x1,config1=0x1820000000000000", "cbox 0x135 filter1=0x18200000"},
           {"3F", "cbox/event=0x34,umask=0x3", "cbox 0x334 filter0=0xfe0000"},
           {"3F", "cbox/event=0x34,umask=0x3,state=0x1", "cbox 0x334 filter0=0x20000"},
           {"3F", "cbox/event=0x34,umask=0x3,tid=0", "cbox 0x80334 filter0=0xfe0000"},
           {"3F", "cbox/event=0x37,umask=0x1,tid=0x3e", "cbox 0x80137 filter0=0x3e"},
           {"3F", "ha/event=0x1,thresh=2,edge,inv", "ha 0x2840001"},
           {"3F", "ha/event=0x20,umask=0x2,opc=0x3", "ha 0x220 opcodematch=0x3"},
           {"3F", "uncore_qpi_0/event=0x102,umask=0x8", "qpi[0] 0x200802"},
           {"3F", "qpi/event=0x138,match0=0x1c00,mask0=0x1f80",
            "qpi 0x200038 match0=0x1c00 match1=0x0 mask0=0x1f80 mask1=0x0"},
           {"3F", "pcu/event=0x80,occ_sel=1,thresh=5,occ_edge", "pcu 0x85004080"},
           {"3F", "pcu/event=0x80,umask=0xc0", "pcu 0xc080"},
           {"3F", "pcu/event=0xc,filter_band1=20", "pcu 0xc filter0=0x1400"},
           {"3F", "uncore_imc_0/cas_count_read", "imc[0] 0x304"},
           {"3F", "imc/event=0xff", "imc fixed"},
           {"3F", "imc/fixed", "imc fixed"},
           {"3F", "MBOX1FIX", "imc[1] fixed"},
           {"3F", "SBOX0/event=0x0", "sbox[0] 0x0"},
           {"2D", "SBOX0/event=0x14", "qpi[0] 0x14"},
           {"2D", "cbox/event=0x34,umask=0x3", "cbox 0x334 filter0=0x7c0000"},
           {"2D", "cbox/event=0x35,umask=0x1,opc=0x182", "cbox 0x135 filter0=0xc1000000"},
           {"2D", "pcu/event=0x10b", "pcu 0x20000b"},
           {"3E", "cbox/event=0x34,umask=0x3", "cbox 0x334 filter0=0x7e0000"},
           {"2C", "uncore/event=0x35,addr=0x8,opc=0x1,mode=both", "uncore 0x35 filter0=0x2000010000000040"},
           {"55-4", "cha/config=0x400000", "cha 0x0"},
           {"55-4", "cha/event=0x34,umask=0x3", "cha 0x334 filter0=0x7fe0000"},
           {"55-4", "cha/event=0x35,umask=0x21", "cha 0x2135 filter1=0x3b"},
           {"55-4", "cha/event=0x35,umask=0x21,opc=0x202", "cha 0x2135 filter1=0x40433"},
           {"55-4", "cha/event=0x35,umask=0x21,filter_loc=1", "cha 0x2135 filter1=0x3a"},
           {"55-4", "cha/event=0x35,umask=0x21,filter1=0x40433", "cha 0x2135 filter1=0x40433"},
           {"55-4", "cha/event=0x35,umask=0x21,config1=0x4043300000000", "cha 0x2135 filter1=0x40433"},
           {"55-4", "cha/event=0x37,umask=0x1,tid_en,config1=0x33", "cha 0x80137 filter0=0x33"},
           {"55-4", "iio/event=0x83,umask=0x1,ch_mask=0x1,thresh=0x100", "iio 0x701100000183"},
           {"55-4", "upi/event=0x4,umask=0x1001aa", "upi 0x20010000aa04"},
           {"55-4", "uncore_iio_free_running_2/bw_in_port1", "iio_free_running[2] free 2"},
           {"6A", "imc_free_running/event=0xff,umask=0x21", "imc_free_running free 1"},
           {"6A", "iio/event=0x83,umask=0x1", "iio 0x70ff000000183"},
           {"8F", "cha/event=0x35,umask=0xc816fe01", "cha 0xc816fe00000135"},
           {"8F", "cha/event=0x35,umask=0x1,umask_ext=0xc816fe,tid=5", "cha 0xc816fe00010135 filter0=0x5"},
           {"AD", "uncore_pciex16_3/event=0x1", "pciex16[3] 0x1"},
           {"AD", "uncore_mdf_sbo_7/event=0x1", "mdf[7] 0x1"},
           {"3C", "uncore_cbox_0/clockticks", "clock fixed"},
           {"3C", "uncore_imc/data_writes", "imc free 1"},
           {"3F", "power/energy-ram", "rapl 0x3"},
           {"3F", "power/event=0x02", "rapl 0x2"}}) {
    BOOST_TEST(summary(encode_for(one.model, raw_spec(one.text))) == one.expected);
  }
}

BOOST_AUTO_TEST_CASE(what_cannot_count_is_refused_with_its_cause) {
  for (const EncodingCase& one :
       std::vector<EncodingCase>{{"3F", "ha/event=0x100", "event must be a whole number from 0 to 255"},
                                 {"3F", "ha/event=0x1,umask=0x100", "umask"},
                                 {"3F", "ubox/event=0x1,thresh=32", "0 to 31"},
                                 {"3F", "ha/event=0x1,tid=1", "no term 'tid'"},
                                 {"3F", "ha/event=0x1,enable=0", "no term 'enable'"},
                                 {"3F", "ha/event", "needs a value"},
                                 {"3F", "ha/event=0x1,event=0x2", "conflicts"},
                                 {"3F", "ha/config=0x100001", "no bits 0x100000"},
                                 {"3F", "ha/event=0x1,edge", "thresh=1"},
                                 {"3F", "ha/event=0xff", "no fixed counter"},
                                 {"3F", "imc/event=0xff,thresh=1", "fixed counter takes no"},
                                 {"3F", "uncore_ha_2/event=0x1", "at most 2"},
                                 {"3F", "iio/event=0x1", "no box 'iio'"},
                                 {"3F", "cbox/event=0x34,umask=0x2", "counts nothing"},
                                 {"3F", "cbox/event=0x34,umask=0x3,filter0=0x1000000", "no bits 0x1000000"},
                                 {"55-4", "cha/event=0x35,umask=0x21,config1=0x40433", "filter1=0x40433"},
                                 {"55-4", "cha/event=0x37,umask=0x1,config1=0x33", "tid_en=1"},
                                 {"55-4", "cha/event=0x35,umask=0x21,filter_state=0x1", "this event ignores"},
                                 {"55-4", "cha/event=0x35,umask=0x21,filter1=0x40400", "matches nothing"},
                                 {"55-4", "iio/config=0x400183", "add ch_mask=0xf"},
                                 {"3F", "cbox/event=0x35,umask=0x8,opc=0x182", "this event ignores"},
                                 {"3F", "pcu/event=0x80,umask=0x1", "no bits 0x100"},
                                 {"3E", "ha/event=0x1,thresh=1,inv", "no term 'inv'"},
                                 {"2D", "irp/event=0x1", "not established"},
                                 {"55-B", "upi/event=0x1", "not established"},
                                 {"8F", "cha/event=0x0", "stops a counter"},
                                 {"8F", "imc/event=0x5,umask=0x1cf", "umask"},
                                 {"6A", "imc_free_running/read,thresh=1", "read"},
                                 {"2E", "cbox/event=0x1", "no uncore box is described"},
                                 {"2C", "power/energy-pkg", "no energy counters"},
                                 {"3F", "power/energy-moon", "energy-pkg"}}) {
    BOOST_TEST_CONTEXT(one.text) {
      BOOST_TEST(testing::fails(Fault::bad_input, {one.expected}, [&] { encode_for(one.model, raw_spec(one.text)); }));
    }
  }
}

BOOST_AUTO_TEST_CASE(libpfm_encodings_are_made_safe_and_corrected) {
  const auto words = [](const char* model, const char* unit, std::vector<std::uint64_t> all,
                        std::vector<Term> terms = {}) {
    return summary(encode_for(model, {.unit = unit, .words = std::move(all), .terms = std::move(terms)}));
  };
  BOOST_TEST(words("3F", "hswep_unc_cbo0", {0x335, 0, 0x18200000}) == "cbox[0] 0x335 filter1=0x18200000");
  BOOST_TEST(words("3F", "hswep_unc_cbo", {0x1134, 0xfe0000}, {{"state", "1"}}) == "cbox 0x1134 filter0=0x20000");
  BOOST_TEST(words("3F", "hswep_unc_ha1", {0x333e}) == "ha[1] 0x33e");
  BOOST_TEST(words("3E", "ivbep_unc_ha1", {0x333e}) == "ha[1] 0x333e");
  BOOST_TEST(words("3F", "hswep_unc_imc0", {0xff}) == "imc[0] fixed");
  BOOST_TEST(words("1A", "nhm_unc", {0x50072c}) == "uncore 0x72c");
  BOOST_TEST(words("2C", "wsm_unc", {0x5000ff}) == "uncore fixed");
  BOOST_TEST(words("55-4", "skx_unc_cha", {0x334, 0xfe0000}) == "cha 0x334 filter0=0x7fe0000");
}

BOOST_AUTO_TEST_CASE(counters_are_those_that_intel_and_linux_both_allow) {
  const auto listed = [](const char* model, const char* unit, const char* code, const char* counters) {
    return encode_for(model, {.unit = unit, .listed = {{"EventCode", code}, {"Counter", counters}}}).counters;
  };
  BOOST_TEST(listed("3F", "CBO", "0x9", "0,1") == 0b1U);
  BOOST_TEST(listed("3F", "IRP", "0x0", "0,1") == 0b11U);
  BOOST_TEST(listed("4F", "PCU", "0x80", "0,1,2,3") == 0b1110U);
  BOOST_TEST(listed("7E", "ARB", "0x81", "1") == 0b10U);
  BOOST_TEST(encode_for("8F", raw_spec("cha/event=0x36,umask=0x1")).counters == 0b1U);
  BOOST_TEST(encode_for("8F", raw_spec("cxlcm/event=0x41")).counters == 0xf0U);
}

BOOST_AUTO_TEST_CASE(thread_filters_state_their_range) {
  const auto range = [](const char* model) {
    const auto filter = thread_filter(parse_model(model));
    return filter ? fmt::format("{} {}", filter->unit, filter->ids) : "none";
  };
  BOOST_TEST(range("haswell-ep") == "cbox 64");
  BOOST_TEST(range("sapphirerapids") == "cha 1024");
  BOOST_TEST(range("westmere-ep") == "none");
}

BOOST_AUTO_TEST_CASE(a_config_is_kept_whole_or_refused) {
  BOOST_TEST(rc::check([] {
    constexpr std::uint64_t haswell_qpi_bits = 0xffa4ffff;
    std::uint64_t config = *rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>()) & haswell_qpi_bits;
    config |= 1ULL << 24 | 1ULL << 8 | 1ULL << *rc::gen::resize(100, rc::gen::inRange(23, 40));
    try {
      RC_ASSERT(encode_for("3F", raw_spec("qpi/config=" + hex(config))).encoding.config == config);
      RC_ASSERT((config >> 32) == 0U);
    } catch (const Error&) {
      RC_ASSERT((config >> 32) != 0U);
    }
  }));
}

}  // namespace
}  // namespace pmukit
