# The whole guest: a Multiboot kernel for 32-bit x86, with no disk.
#
# It fills 32 MiB with noise. Then, 50 times a second, it counts, stirs one page into another, and prints the count and
# the state of its generator. That state depends on the time of the boot and on every page read since, so only a guest
# with the very same memory prints the very same lines.

        .set LOAD, 0x100000                     # where the linker is told to put `header`
        .set NOISE, 0x1000000
        .set NOISE_BYTES, 0x2000000
        .set PAGE, 4096
        .set CONSOLE, 0xe9                      # QEMU's debug console
        .set CODE, 8                            # selects the second entry of `gdt`

        .code32
header: .long 0x1badb002, 1 << 16, -(0x1badb002 + (1 << 16))
        .long header, header, 0, 0, boot        # load all of the file here, and start at `boot`
count:  .long 0                                 # the host reads this out of a saved memory image

# Throughout, ebx is the generator's state and edi the next page to rewrite.
boot:   lgdt gdtr
        lidt idtr
        mov $NOISE, %esp
        cld
        rdtsc
        lea 1(, %eax, 2), %ebx
        mov $NOISE, %edi
1:      call stir
        cmp $NOISE, %edi
        jne 1b

        mov $0x34, %al                          # the timer: channel 0, periodic, 1,193,182 Hz / 23,864
        out %al, $0x43
        mov $23864, %ax
        out %al, $0x40
        mov %ah, %al
        out %al, $0x40
        mov $0xfe, %al                          # mask every other interrupt
        out %al, $0x21
idle:   mov $NOISE, %esp                        # `tick` never returns, so its frame is dropped
        sti
1:      hlt
        jmp 1b

tick:   call stir
        incl count
        mov count, %edx
        mov $' ', %ah
        call print
        mov %ebx, %edx
        mov $'\n', %ah
        call print
        mov $0x20, %al                          # end of interrupt
        out %al, $0x20
        jmp idle

# Rewrites the next page of the ring from a page chosen at random.
stir:   mov %ebx, %esi
        and $NOISE_BYTES - PAGE, %esi
        add $NOISE, %esi
        mov $PAGE / 4, %ecx
1:      lodsl
        lea 1(%ebx, %eax), %ebx
        imul $0x9e3779b1, %ebx
        rol $15, %ebx
        mov %ebx, %eax
        stosl
        loop 1b
        cmp $NOISE + NOISE_BYTES, %edi
        jb 2f
        mov $NOISE, %edi
2:      ret

# Prints edx as eight hex digits, and then the character in ah.
print:  mov $8, %ecx
1:      rol $4, %edx
        mov %edx, %esi
        and $15, %esi
        mov digits(%esi), %al
        out %al, $CONSOLE
        loop 1b
        mov %ah, %al
        out %al, $CONSOLE
        ret

digits: .ascii "0123456789abcdef"

gdt:    .quad 0, 0x00cf9a000000ffff             # a flat code segment
gdtr:   .word gdtr - gdt - 1
        .long gdt

idt:    .fill 8, 8, 0                           # the BIOS has put the timer on vector 8
        .word tick - header, CODE, 0x8e00, LOAD >> 16
idtr:   .word idtr - idt - 1
        .long idt
