#include "pmukit/tools/validate/assembly.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>

#include "pmukit/msr/support/error.hpp"
#include "pmukit/msr/support/interrupts.hpp"
#include "pmukit/msr/support/mapping.hpp"
#include "pmukit/msr/support/text.hpp"
#include "pmukit/tools/measure/engine/child.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_code_bytes = 4 << 20;
constexpr rlim_t max_object_bytes = 32 << 20;
constexpr Nanoseconds assembler_patience = 10 * second;
/// The longer loop starts this far into the code, after a jump over it.
constexpr std::size_t second_entry = 8;

std::string path_of_file(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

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

std::string assemble(std::string_view source, std::string_view what, SubjectSpec user) {
  source = without_byte_order_mark(source);
  if (trim(source).empty()) return "";
  const Descriptor input = memory_file(std::string(source) + "\n"), object = memory_file(), messages = memory_file();
  user.command = {"as", "--64", "-msyntax=intel", "-mnaked-reg", "--fatal-warnings", "-o", path_of_file(object)};
  Child child([&](const auto& gate) {
    fcntl(object.get(), F_SETFD, 0);  // The assembler inherits it.
    dup2(input.get(), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(messages.get(), stream);
    const rlimit size{max_object_bytes, max_object_bytes}, no_core{0, 0};
    setrlimit(RLIMIT_FSIZE, &size);
    setrlimit(RLIMIT_CORE, &no_core);
    exec_command(user, gate);
  });
  try {
    child.release(true);
  } catch (const Error& error) {
    refuse("{}.\nKernels in assembly need the GNU assembler; install binutils.", error.what());
  }
  if (!wait_for(child.ended(), assembler_patience)) bad_input("the assembler did not finish with {}", what);
  if (child.reap().status != 0) {
    constexpr std::size_t enough = 1000;
    const std::string said = read_file(path_of_file(messages)).substr(0, enough);
    bad_input("{} does not assemble:\n{}", what, said.empty() ? "its code is too large" : trim(said));
  }
  return text_section(read_file(path_of_file(object)), what);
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
    {}
    .p2align 6
    1:
    .rept {}
      {}
    .endr
    dec r15
    jnz 1b
    cld
    .irp saved, rax, r15, r14, r13, r12, rbp, rbx
      pop \saved
    .endr
    ret
  )",
                     as_directive(init), copies, as_directive(body));
}

}  // namespace

AssembledKernel::AssembledKernel(const AssemblyText& text, const SubjectSpec& user) : bytes_(text.bytes) {
  if (text.unroll < 1 || text.unroll > max_unroll) bad_input("unroll must be from 1 to {}", max_unroll);
  if (lower(text.init + text.body).find("r15") != std::string::npos)
    bad_input("r15 counts the iterations, so a kernel cannot use it");
  const std::string init = assemble(text.init, "the kernel's init", user);
  const std::string body = assemble(text.body, "the kernel", user);
  if (body.empty()) bad_input("the kernel has no instruction");
  if (2 * init.size() + 3 * text.unroll * body.size() > max_code_bytes)
    bad_input("the kernel has {} bytes, which unrolled exceed {} in all", init.size() + body.size(), max_code_bytes);
  const std::string code =
      assemble(fmt::format("jmp 2f\n.org {}\n{}\n2:{}", second_entry, loop_around(init, body, 2 * text.unroll),
                           loop_around(init, body, text.unroll)),
               "the kernel's loop", user);
  code_ = map_memory(code.size());
  if (!code_) refuse("cannot get memory for the kernel's code: {}", error_text(errno));
  code.copy(code_.get(), code.size());
  if (mprotect(code_.get(), code.size(), PROT_READ | PROT_EXEC) != 0)
    refuse("cannot make the kernel's code executable: {}", error_text(errno));
  loops_[0].code = reinterpret_cast<Kernel::Code>(code_.get());
  loops_[1].code = reinterpret_cast<Kernel::Code>(code_.get() + second_entry);
}

}  // namespace pmukit
