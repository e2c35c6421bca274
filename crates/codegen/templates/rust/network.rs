// ---- Weights ----

/// A value that starts on a cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Aligned<T>(T);

impl<T> Deref for Aligned<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

#[inline]
fn read<const SIZE: usize>(bytes: &[u8], offset: usize) -> [u8; SIZE] {
    let mut value = [0; SIZE];
    value.copy_from_slice(&bytes[offset..offset + SIZE]);
    value
}

/// The weights, in the order that the code reads them.
pub struct Network {
//% for tables
    $table$: Vec<Aligned<[$type$; L1]>>,
//% if psqt
    $table$_psqt: Vec<[i32; PSQT_BUCKETS]>,
//% end
//% end
    bias: [i16; L1],
//% for layers
    /// `$order$`.
//% if is_first
    $name$_weights: Vec<Vec<Aligned<[$weight_type$; $column_count$]>>>,
//% else
    $name$_weights: Vec<Vec<[$weight_type$; $column_count$]>>,
//% end
    $name$_bias: Vec<[$type$; $outputs$]>,
//% end
}

impl Network {
    /// Copies the weights from the contents of a net file.
    pub fn load(bytes: &[u8]) -> Result<Self, &'static str> {
        if !($min_file_size$..=$max_file_size$).contains(&bytes.len()) {
            return Err("expected a net of $min_file_size$ bytes, plus padding");
        }
//% if header
        if !bytes.starts_with(&$header$) {
            return Err("the net's header differs from the expected one");
        }
//% end
        let mut network = Self {
//% for tables
            $table$: vec![Aligned([0; L1]); $row_count$],
//% if psqt
            $table$_psqt: vec![[0; PSQT_BUCKETS]; $row_count$],
//% end
//% end
            bias: from_fn(|column| $read_bias$),
//% for layers
//% if is_first
            $name$_weights: vec![vec![Aligned([0; $column_count$]); $row_count$]; BUCKETS],
//% else
            $name$_weights: vec![vec![[$zero$; $column_count$]; $row_count$]; BUCKETS],
//% end
            $name$_bias: vec![[$zero$; $outputs$]; BUCKETS],
//% end
        };
//% for blocks
        for row in 0..$row_count$ {
            for column in 0..L1 {
                network.$table$[block$index$::FIRST_ROW + row][column] = $read_weight$;
            }
//% if psqt
            for column in 0..PSQT_BUCKETS {
                network.$table$_psqt[block$index$::FIRST_ROW + row][column] = $read_psqt$;
            }
//% end
        }
//% end
        for bucket in 0..BUCKETS {
//% for layers
            for output in 0..$outputs$ {
                network.$name$_bias[bucket][output] = $read_bias$;
                for input in 0..$inputs$ {
                    let weight = $read_weight$;
//% if checks_weights
                    if !($min_weight$..=$max_weight$).contains(&weight) {
                        return Err("a weight of $name$ is outside $min_weight$..$max_weight$; generate this code again for this net");
                    }
                    network.$name$_weights[bucket][$row$][$column$] = weight as $weight_type$;
//% else
                    network.$name$_weights[bucket][$row$][$column$] = weight;
//% end
                }
            }
//% end
        }
        Ok(network)
    }
}

