#include "pmukit/tools/workloads/assembly.hpp"

#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cctype>
#include <cstring>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/mapping.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_code_bytes = 4 << 20;
/// The longer loop starts this far into the code, after a jump over it.
constexpr std::size_t second_entry = 8;
/// rsi, rdi and rbp each have this much, after the memory of r14.
constexpr std::uint64_t area_bytes = 1 << 20;
constexpr std::uint64_t areas = 3;

template <typename Record>
Record record_at(std::string_view object, std::uint64_t offset) {
  if (offset > object.size() || object.size() - offset < sizeof(Record))
    refuse("the assembler wrote no 64-bit ELF object");
  Record record;
  std::memcpy(&record, object.data() + offset, sizeof record);
  return record;
}

/// The bytes of .text, which GNU as makes the first section.
std::string text_section(std::string_view object, std::string_view what) {
  const auto header = record_at<Elf64_Ehdr>(object, 0);
  std::string code;
  for (unsigned i = 1; i < header.e_shnum; ++i) {
    const auto section = record_at<Elf64_Shdr>(object, header.e_shoff + i * sizeof(Elf64_Shdr));
    if (section.sh_type == SHT_RELA) {
      bad_input("{} names a symbol that it does not define, or an absolute address. Is a register misspelt?", what);
    }
    if (i == 1) code = object.substr(std::min<std::size_t>(section.sh_offset, object.size()), section.sh_size);
    if (i > 1 && (section.sh_flags & SHF_ALLOC) != 0 && section.sh_type != SHT_NOTE && section.sh_size > 0) {
      bad_input("{} has a section beside .text; keep data in the memory at r14", what);
    }
  }
  return code;
}

std::string machine_code(std::string_view source, std::string_view what, const AssembledKernel::Assembler& assembler) {
  source = without_byte_order_mark(source);
  return trim(source).empty() ? "" : text_section(assembler(source, what), what);
}

std::string as_directive(std::string_view code) {
  std::string text;
  for (const unsigned char byte : code) text += fmt::format(".byte {}\n", byte);
  return text;
}

/// Copies of the bytes, not of the text, so that the body may have labels.
std::string loop_around(std::string_view init, std::string_view body, std::uint64_t copies) {
  return fmt::format(R"(
    .irp saved, rbx, rbp, r12, r13, r14, r15, rdi
      push \saved
    .endr
    mov r14, rdx
    mov r15, rsi
    lea rbp, [rcx - {area} / 2]
    lea rdi, [rbp - {area}]
    lea rsi, [rdi - {area}]
    {init}
    .p2align 6
    1:
    .rept {copies}
      {body}
    .endr
    dec r15
    jnz 1b
    cld
    .irp saved, rax, r15, r14, r13, r12, rbp, rbx
      pop \saved
    .endr
    ret
  )",
                     fmt::arg("area", area_bytes), fmt::arg("init", as_directive(init)), fmt::arg("copies", copies),
                     fmt::arg("body", as_directive(body)));
}

/// In lower case, with a line for each statement, and without comments and strings.
std::string bare_statements(std::string_view text) {
  std::string bare;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto skip_to = [&](std::string_view end) { at = std::min(text.find(end, at + 1), text.size()); };
    if (text.substr(at).starts_with("/*")) {
      skip_to("*/");
      ++at;
    } else if (text[at] == '"') {
      skip_to("\"");
    } else if (text[at] == '#') {
      skip_to("\n");
      bare += '\n';
    } else {
      bare += text[at] == ';' ? '\n' : text[at];
    }
  }
  return lower(bare);
}

bool is_r15(std::string_view operand) {
  const auto parts = words(operand);
  std::string_view name = parts.empty() ? "" : parts.back();
  if (name.starts_with('%')) name.remove_prefix(1);
  return name == "r15" || name == "r15d" || name == "r15w" || name == "r15b";
}

bool statement_writes_r15(std::string_view statement) {
  // An address is only read, and its terms are no operands.
  std::string outside;
  int depth = 0;
  for (const char c : statement) {
    depth += static_cast<int>(c == '[') - static_cast<int>(c == ']');
    outside += depth > 0 || c == ']' ? '0' : c;
  }
  const std::vector<std::string_view> operands = split(outside, ',');
  if (std::none_of(operands.begin(), operands.end(), is_r15)) return false;
  // Labels and prefixes stand before the mnemonic, and words such as "qword ptr" after it.
  const auto is_one_of = [&](std::initializer_list<std::string_view> mnemonics) {
    const auto first = words(operands[0].substr(operands[0].rfind(':') + 1));
    return std::find_first_of(first.begin(), first.end(), mnemonics.begin(), mnemonics.end()) != first.end();
  };
  // What a macro does with a register is not known.
  if (is_one_of({"xchg", "xadd", ".irp", ".set", ".equ"})) return true;
  if (is_one_of({"mulx"}) && operands.size() > 1 && is_r15(operands[1])) return true;
  const bool only_reads = is_one_of({"cmp", "test", "bt", "push", "jmp", "call", "mul", "div", "idiv"}) ||
                          (is_one_of({"imul"}) && operands.size() == 1);
  return is_r15(operands[0]) && !only_reads;
}

}  // namespace

bool writes_r15(std::string_view text) {
  const std::string bare = bare_statements(text);
  const std::vector<std::string_view> statements = lines(bare);
  return std::any_of(statements.begin(), statements.end(), statement_writes_r15);
}

AssembledKernel::AssembledKernel(const AssemblyText& text, const Assembler& assembler) : copies_(text.unroll) {
  if (text.unroll < 1 || text.unroll > max_unroll) bad_input("unroll must be from 1 to {}", max_unroll);
  if (writes_r15(text.init) || writes_r15(text.body))
    bad_input("the text writes r15, which counts the loop's iterations. It may be read; use another register");
  const std::string init = machine_code(text.init, "the kernel's init", assembler);
  const std::string body = machine_code(text.body, "the kernel", assembler);
  if (body.empty()) bad_input("the kernel has no instruction");
  if (2 * init.size() + 3 * text.unroll * body.size() > max_code_bytes)
    bad_input("the kernel has {} bytes, which unrolled exceed {} in all", init.size() + body.size(), max_code_bytes);
  const std::string code =
      machine_code(fmt::format("jmp 2f\n.org {}\n{}\n2:{}", second_entry, loop_around(init, body, 2 * text.unroll),
                               loop_around(init, body, text.unroll)),
                   "the kernel's loop", assembler);
  code_ = map_memory(code.size());
  if (!code_) refuse("cannot get memory for the kernel's code: {}", error_text(errno));
  code.copy(code_.get(), code.size());
  if (mprotect(code_.get(), code.size(), PROT_READ | PROT_EXEC) != 0)
    refuse("cannot make the kernel's code executable: {}", error_text(errno));
  loops_[0].code = reinterpret_cast<Kernel::Code>(code_.get());
  loops_[1].code = reinterpret_cast<Kernel::Code>(code_.get() + second_entry);
}

Workload AssembledKernel::workload_of(const AssemblyText& text, const Assembler& assembler) {
  const auto assembly = std::make_shared<const AssembledKernel>(text, assembler);
  const std::uint64_t bytes = (text.bytes + area_bytes - 1) / area_bytes * area_bytes + areas * area_bytes;
  return {.parts = {{&assembly->loops_.front(), bytes, 1}, {&assembly->loops_.back(), bytes, 1}},
          .name = "asm",
          .assembly = assembly};
}

}  // namespace pmukit
