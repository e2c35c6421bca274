// ---- Dense layers ----

//% if is_fused
/// The update has already computed the products.
#[inline]
fn multiply_fc0(_network: &Network, _bucket: usize, stm: &Accumulator, nstm: &Accumulator) -> [i64; 1] {
    [stm.products + nstm.products]
}
//% else
const FC0_INPUTS: usize = 2 * ACTIVATIONS;
const FC0_OUTPUTS: usize = $fc0_outputs$;

#[inline]
fn activate(values: &[i16; L1], activations: &mut [$activation_type$]) {
    let get_clamped = |index: usize| values[index].clamp(0, ACCUMULATOR_MAX);
    for (i, activation) in activations[..ACTIVATIONS].iter_mut().enumerate() {
//% if multiplies
        let product = get_clamped(i) as $product_type$ * get_clamped($second_factor$) as $product_type$;
//% if activation_shift
        *activation = (product$activation_shift$) as $activation_type$;
//% else
        *activation = product as $activation_type$;
//% end
//% else
        *activation = get_clamped(i) as $activation_type$;
//% end
    }
}

//% if is_sparse
/// Adds the products of the listed groups of four inputs.
#[cfg(not(target_feature = "avx2"))]
fn multiply_groups(inputs: &[u8; FC0_INPUTS], groups: &[u16], weights: &[Aligned<[i8; 4 * FC0_OUTPUTS]>]) -> [i32; FC0_OUTPUTS] {
    let mut sums = [0; FC0_OUTPUTS];
    for group in groups.iter().map(|&group| usize::from(group)) {
        let values: [u8; 4] = read(inputs, 4 * group);
        for (sum, weights) in sums.iter_mut().zip(weights[group].chunks_exact(4)) {
            *sum += (0..4).map(|i| i32::from(values[i]) * i32::from(weights[i])).sum::<i32>();
        }
    }
    sums
}

#[cfg(target_feature = "avx2")]
fn multiply_groups(inputs: &[u8; FC0_INPUTS], groups: &[u16], weights: &[Aligned<[i8; 4 * FC0_OUTPUTS]>]) -> [i32; FC0_OUTPUTS] {
    use std::arch::x86_64::*;

    // SAFETY: AVX2 is enabled, and each load reads a slice of 32 bytes.
    unsafe {
        let mut sums = [_mm256_setzero_si256(); FC0_OUTPUTS / 8];
        for group in groups.iter().map(|&group| usize::from(group)) {
            let values = _mm256_set1_epi32(i32::from_le_bytes(read(inputs, 4 * group)));
            for (sum, weights) in sums.iter_mut().zip(weights[group].chunks_exact(32)) {
                let pairs = _mm256_maddubs_epi16(values, _mm256_loadu_si256(weights.as_ptr().cast()));
                *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
            }
        }
        std::mem::transmute::<[__m256i; FC0_OUTPUTS / 8], [i32; FC0_OUTPUTS]>(sums)
    }
}

//% end
fn multiply_fc0(network: &Network, bucket: usize, stm: &Accumulator, nstm: &Accumulator) -> [i64; FC0_OUTPUTS] {
    let mut inputs = Aligned([0; FC0_INPUTS]);
    activate(&stm.values, &mut inputs[..ACTIVATIONS]);
    activate(&nstm.values, &mut inputs[ACTIVATIONS..]);
//% if is_sparse
    // Most activations are zero, so only the other groups of four are multiplied.
    let (mut active_groups, mut active_count) = ([0; FC0_INPUTS / 4], 0);
    for group in 0..FC0_INPUTS / 4 {
        active_groups[active_count] = group as u16;
        active_count += usize::from(read(&inputs[..], 4 * group) != [0; 4]);
    }
    multiply_groups(&inputs, &active_groups[..active_count], &network.fc0_weights[bucket]).map(i64::from)
//% else
    from_fn(|output| {
        let pairs = inputs.iter().zip(network.fc0_weights[bucket][output].iter());
        let sum: $fc0_sum_type$ = pairs.map(|(&input, &weight)| $fc0_sum_type$::from(input) * $fc0_sum_type$::from(weight)).sum();
        sum as i64
    })
//% end
}
//% end

//% if has_float_layers
#[inline]
fn apply_affine<const OUTPUTS: usize>(weights: &[[f32; OUTPUTS]], bias: [f32; OUTPUTS], inputs: &[f32]) -> [f32; OUTPUTS] {
    let mut sums = bias;
    for (input, weights) in inputs.iter().zip(weights) {
        for output in 0..OUTPUTS {
            sums[output] += input * weights[output];
        }
    }
    sums
}

//% else
#[inline]
fn add_bias(sum: i64, bias: i32) -> i32 {
    (sum as i32).wrapping_add(bias)
}

//% end
//% if has_integer_layers
#[inline]
fn multiply<const OUTPUTS: usize>(weights: &[[i32; OUTPUTS]], inputs: &[i32], input_shift: u32) -> [i64; OUTPUTS] {
    let mut sums = [0_i64; OUTPUTS];
    for (input, weights) in inputs.iter().zip(weights) {
        for output in 0..OUTPUTS {
            sums[output] = sums[output].wrapping_add(i64::from(input >> input_shift) * i64::from(weights[output]));
        }
    }
    sums
}

//% end
/// The output of the dense layers, in units of `RAW_SCALE`.
fn forward(network: &Network, bucket: usize, stm: &Accumulator, nstm: &Accumulator) -> i32 {
//% for layers
    // $name$: $inputs$ -> $outputs$
//% if concatenates
    let mut x$index$ = [$zero$; $inputs$];
    x$index$[..$first_input_len$].copy_from_slice(&$first_input$);
    x$index$[$first_input_len$..].copy_from_slice(&$second_input$);
//% end
//% if adds
//% if is_integer
    let x$index$: [i32; $inputs$] = from_fn(|i| $first_input$[i].wrapping_add($second_input$[i]));
//% else
    let x$index$: [f32; $inputs$] = from_fn(|i| $first_input$[i] + $second_input$[i]);
//% end
//% end
//% if is_first
    let sums0 = multiply_fc0(network, bucket, stm, nstm);
//% else
//% if is_integer
    let sums$index$ = multiply(&network.$name$_weights[bucket], &$input$, $input_shift$);
//% else
    let y$index$ = apply_affine(&network.$name$_weights[bucket], network.$name$_bias[bucket], &$input$);
//% end
//% end
//% if is_integer
    let y$index$: [i32; $outputs$] = from_fn(|i| add_bias(sums$index$[i]$product_scaling$, network.$name$_bias[bucket][i])$output_shift$);
//% else
//% if is_first
    let y0: [f32; $outputs$] = from_fn(|i| sums0[i] as f32 / $bias_scale$ + network.fc0_bias[bucket][i]);
//% end
//% end
//% if branches
    let mut $activations$ = [$zero$; $activation_len$];
    for i in 0..$neurons$ {
//% if is_integer
        let y = i64::from(y$index$[i]);
//% else
        let y = y$index$[i];
//% end
//% for branches
        $activations$[$destination$] = $expression$;
//% end
    }

//% else
//% if is_integer
    y$index$[0]
//% else
    (y$index$[0] * RAW_SCALE as f32) as i32
//% end
//% end
//% end
}

