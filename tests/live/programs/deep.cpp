// Sorts through the standard library's templates, below 20 recursive frames.
#include <algorithm>
#include <ctime>
#include <string>
#include <vector>

template <int Depth> __attribute__((noinline)) size_t descend() {
    if constexpr (Depth > 0) {
        return descend<Depth - 1>() + 1;
    } else {
        std::vector<std::string> words;
        while (std::clock() < CLOCKS_PER_SEC) {
            words.clear();
            for (unsigned i = 0; i < 5000; i++) words.push_back(std::to_string(i * 2654435761u) + " and more text");
            std::sort(words.begin(), words.end());
        }
        return words.size();
    }
}

int main() {
    return descend<20>() == 0;
}
