// An ordinary program to record: it counts the words of a text, in its own code, the libraries' and the kernel's.
// Usage: everyday SECONDS
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <vector>

std::string make_text(std::mt19937& random) {
  std::ostringstream text;
  for (int word = 0; word < 100'000; ++word) text << "word" << random() % 20'000 << ' ';
  return text.str();
}

std::string through_a_file(const std::string& text) {
  std::FILE* file = std::tmpfile();
  std::string copy(text.size(), ' ');
  std::fwrite(text.data(), 1, text.size(), file);
  std::rewind(file);
  copy.resize(std::fread(copy.data(), 1, copy.size(), file));
  std::fclose(file);
  return copy;
}

extern "C" [[gnu::noinline]] int count_commonest(const std::string& text) {
  std::map<std::string, int> counts;
  std::istringstream words(text);
  for (std::string word; words >> word;) ++counts[word];
  std::vector<std::pair<std::string, int>> ranked(counts.begin(), counts.end());
  std::sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  return ranked[0].second;
}

int main(int /*count*/, char** words) {
  std::mt19937 random;
  int most = 0;
  while (static_cast<double>(std::clock()) < std::atof(words[1]) * CLOCKS_PER_SEC)
    most = std::max(most, count_commonest(through_a_file(make_text(random))));
  std::printf("%d\n", most);
}
