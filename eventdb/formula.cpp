#include "pmukit/eventdb/formula.hpp"

#include <muParserDLL.h>

#include <algorithm>
#include <cmath>

#include "pmukit/msr/support/shared_library.hpp"
#include "pmukit/msr/support/text.hpp"

namespace pmukit {
namespace {

constexpr std::size_t max_formula_characters = 1000;

struct Muparser {
  SharedLibrary library{"libmuparser.so.2"};
  PMUKIT_IMPORT(mupCreate);
  PMUKIT_IMPORT(mupRelease);
  PMUKIT_IMPORT(mupSetExpr);
  PMUKIT_IMPORT(mupGetExprVarNum);
  PMUKIT_IMPORT(mupGetExprVar);
  PMUKIT_IMPORT(mupDefineVar);
  PMUKIT_IMPORT(mupEvalMulti);
  PMUKIT_IMPORT(mupError);
  PMUKIT_IMPORT(mupGetErrorMsg);
};

const Muparser& muparser() {
  static const Muparser library;
  return library;
}

}  // namespace

struct Formula::Parser {
  std::unique_ptr<void, decltype(&::mupRelease)> handle{muparser().mupCreate(muBASETYPE_FLOAT), muparser().mupRelease};
  std::vector<double> values;
};

Formula::Formula(const std::string& text, const std::string& place) : text_(text), parser_(std::make_shared<Parser>()) {
  // muparser copies its messages, which quote the formula, into a buffer of fixed size.
  if (text.size() > max_formula_characters)
    bad_input("{}: a formula has at most {} characters", place, max_formula_characters);
  const Muparser& library = muparser();
  void* handle = parser_->handle.get();
  const auto check = [&] {
    if (library.mupError(handle) != 0) bad_input("{}: in '{}': {}", place, text, library.mupGetErrorMsg(handle));
  };
  library.mupSetExpr(handle, text.c_str());
  check();
  const int count = library.mupGetExprVarNum(handle);
  check();
  for (int i = 0; i < count; ++i) {
    const char* name = nullptr;
    double* unused = nullptr;
    library.mupGetExprVar(handle, i, &name, &unused);
    variables_.emplace_back(name);
  }
  parser_->values.assign(variables_.size(), 1);
  for (std::size_t i = 0; i < variables_.size(); ++i) {
    library.mupDefineVar(handle, variables_[i].c_str(), &parser_->values[i]);
    check();
    variables_[i] = lower(variables_[i]);
  }
  int results = 0;
  library.mupEvalMulti(handle, &results);
  check();
  if (results != 1) bad_input("{}: '{}' has a comma outside a function; decimals take a point", place, text);
}

std::optional<double> Formula::evaluate(std::span<const double> values) const {
  std::copy(values.begin(), values.end(), parser_->values.begin());
  int results = 0;
  const double* value = muparser().mupEvalMulti(parser_->handle.get(), &results);
  return value != nullptr && std::isfinite(*value) ? std::optional(*value) : std::nullopt;
}

}  // namespace pmukit
