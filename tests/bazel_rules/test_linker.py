from support import run, write


def test_gold_links_embedded_data_with_bazels_default_flags():
    """gold can crash on a large-model section, depending on where that and the padding end."""
    for count in [1, 2]:
        padding = f"char zeros[3000]; _Alignas(64) char* const padding[{count}] = {{zeros}};"
        write(".", {"padding.c": padding})
        run("cc", "-fPIC", "-c", "padding.c")
        for size in range(4096, 8192, 512):
            write(".", {"data.bin": bytes(size)})
            run("bin2obj", "data.bin", "--out", "data.o")
            flags = ["-shared", "-fuse-ld=gold", "-Wl,-z,relro,-z,now"]
            run("cc", *flags, "padding.o", "data.o", "-o", "linked.so")
