package main

//go:noinline
func spin(turns int) (sum int) {
	for i := 0; i < turns; i++ {
		sum = sum*31 + i
	}
	return
}

func main() {
	println(spin(600_000_000))
}
