// One unit of a made-up project. UNIT chooses its parts.
#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
#include <ranges>
#include <sstream>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>
#if UNIT % 3 == 0
#include <regex>
bool matches(const std::string &text) { return std::regex_search(text, std::regex("a+b")); }
#endif

template <int N> struct Record {
    std::array<long, N % 7 + 1> numbers;
    std::variant<int, std::string, std::vector<Record>> value;
    bool operator<(const Record &other) const { return numbers < other.numbers; }
};

template <int N> std::string describe(std::vector<Record<N>> records) {
    std::map<std::string, std::shared_ptr<Record<N>>> by_name;
    std::unordered_map<long, std::function<void(std::ostream &)>> printers;
    std::stable_sort(records.begin(), records.end());
    auto is_named = [](const auto &record) { return record.value.index() == 1; };
    for (const auto &record : records | std::views::filter(is_named)) {
        by_name[std::get<1>(record.value)] = std::make_shared<Record<N>>(record);
        printers[record.numbers[0]] = [record](std::ostream &out) { out << record.numbers[0]; };
    }
    std::ostringstream out;
    for (const auto &[key, print] : printers) print(out);
    if constexpr (N % 4 != 0) out << describe<N - 1>({});
    return out.str();
}

std::string unit() { return describe<UNIT>({}); }
