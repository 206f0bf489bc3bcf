#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include "pmukit/msr/support/shared_library.hpp"

namespace pmukit {

struct LibElf {
  SharedLibrary library{"libelf.so.1"};
  PMUKIT_IMPORT(elf_version);
  PMUKIT_IMPORT(elf_begin);
  PMUKIT_IMPORT(elf_memory);
  PMUKIT_IMPORT(elf_cntl);
  PMUKIT_IMPORT(elf_end);
  PMUKIT_IMPORT(elf_rawfile);
  PMUKIT_IMPORT(elf_nextscn);
  PMUKIT_IMPORT(elf_getdata);
  PMUKIT_IMPORT(elf_strptr);
  PMUKIT_IMPORT(elf_getshdrstrndx);
  PMUKIT_IMPORT(gelf_getehdr);
  PMUKIT_IMPORT(gelf_getphdr);
  PMUKIT_IMPORT(gelf_getshdr);
  PMUKIT_IMPORT(gelf_getsym);
  PMUKIT_IMPORT(gelf_getrela);
  unsigned version = elf_version(EV_CURRENT);
};

/// Only the plain DWARF calls: libdwfl would also ask debuginfod servers for files.
struct LibDw {
  SharedLibrary library{"libdw.so.1"};
  PMUKIT_IMPORT(dwarf_begin);
  PMUKIT_IMPORT(dwarf_begin_elf);
  PMUKIT_IMPORT(dwarf_end);
  PMUKIT_IMPORT(dwarf_setalt);
  PMUKIT_IMPORT(dwarf_get_units);
  PMUKIT_IMPORT(dwarf_cu_info);
  PMUKIT_IMPORT(dwarf_diecu);
  PMUKIT_IMPORT(dwarf_ranges);
  PMUKIT_IMPORT(dwarf_child);
  PMUKIT_IMPORT(dwarf_siblingof);
  PMUKIT_IMPORT(dwarf_tag);
  PMUKIT_IMPORT(dwarf_attr);
  PMUKIT_IMPORT(dwarf_attr_integrate);
  PMUKIT_IMPORT(dwarf_formstring);
  PMUKIT_IMPORT(dwarf_formudata);
  PMUKIT_IMPORT(dwarf_formaddr);
  PMUKIT_IMPORT(dwarf_formref_die);
  PMUKIT_IMPORT(dwarf_aggregate_size);
  PMUKIT_IMPORT(dwarf_getlocations);
  PMUKIT_IMPORT(dwarf_getlocation_attr);
  PMUKIT_IMPORT(dwarf_getsrc_die);
  PMUKIT_IMPORT(dwarf_getsrcfiles);
  PMUKIT_IMPORT(dwarf_filesrc);
  PMUKIT_IMPORT(dwarf_linesrc);
  PMUKIT_IMPORT(dwarf_lineno);
  PMUKIT_IMPORT(dwarf_getcfi);
  PMUKIT_IMPORT(dwarf_getcfi_elf);
  PMUKIT_IMPORT(dwarf_cfi_end);
  PMUKIT_IMPORT(dwarf_cfi_addrframe);
  PMUKIT_IMPORT(dwarf_frame_info);
  PMUKIT_IMPORT(dwarf_frame_cfa);
  PMUKIT_IMPORT(dwarf_frame_register);
};

inline const LibElf& libelf() {
  static const LibElf loaded;
  return loaded;
}

inline const LibDw& libdw() {
  static const LibDw loaded;
  return loaded;
}

}  // namespace pmukit
