//! Literature references for the methods and data sets.

use evofa_core::method::Method;

/// A reference to a publication.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Citation {
    pub authors: &'static str,
    pub year: u16,
    pub source: &'static str,
}

const fn new_citation(authors: &'static str, year: u16, source: &'static str) -> Citation {
    Citation { authors, year, source }
}

/// The EvoFA paper.
pub const EVOFA: Citation =
    new_citation("Jin et al.", 2024, "EvoFA: Evolvable Fast Adaptation for EEG Emotion Recognition. arXiv:2409.15733.");
/// The paper on the G2G backbone.
pub const G2G: Citation = new_citation(
    "Jin and Li",
    2023,
    "Graph to Grid: Learning Deep Representations for Multimodal Emotion Recognition. ACM Multimedia. doi:10.1145/3581783.3612074.",
);
/// The data sets that a shipped model's credit can name.
pub const DATA_SETS: [Citation; 4] = [
    new_citation("Zyma et al.", 2019, "Electroencephalograms during Mental Arithmetic Task Performance. Data 4(1):14."),
    new_citation("Ghosh et al.", 2022, "SAM 40. Data in Brief 40:107772. doi:10.6084/m9.figshare.14562090.v1."),
    new_citation(
        "Alakus et al.",
        2020,
        "Database for an emotion recognition system based on EEG signals and various computer games (GAMEEMO). \
         doi:10.1016/j.bspc.2020.101951.",
    ),
    new_citation("Kalunga et al.", 2014, "SSVEP exoskeleton data. IEEE/ASME AIM 2014."),
];

/// Returns the reference for `method`, or `None` if it is original to evofa or too basic to cite.
pub fn find_citation(method: Method) -> Option<Citation> {
    Some(match method {
        Method::Calibrated | Method::NearestMean => return None,
        Method::ProtonetEvofa | Method::MatchingnetEvofa | Method::RelationnetEvofa => EVOFA,
        Method::ProtonetEvofaU | Method::MatchingnetEvofaU | Method::RelationnetEvofaU => return None,
        Method::G2g => G2G,
        Method::Protonet => new_citation(
            "Snell et al.",
            2017,
            "Prototypical Networks for Few-shot Learning. NeurIPS. arXiv:1703.05175.",
        ),
        Method::Matchingnet => {
            new_citation("Vinyals et al.", 2016, "Matching Networks for One Shot Learning. NeurIPS. arXiv:1606.04080.")
        }
        Method::Relationnet => new_citation(
            "Sung et al.",
            2018,
            "Learning to Compare: Relation Network for Few-Shot Learning. CVPR. arXiv:1711.06025.",
        ),
        Method::Lda => new_citation(
            "Ledoit and Wolf",
            2004,
            "A well-conditioned estimator for large-dimensional covariance matrices. Journal of Multivariate Analysis 88(2):365–411.",
        ),
        Method::CspLda => new_citation(
            "Ramoser et al.",
            2000,
            "Optimal spatial filtering of single trial EEG during imagined hand movement. IEEE Transactions on Rehabilitation \
             Engineering 8(4):441–446.",
        ),
        Method::Mdm | Method::TangentLr => new_citation(
            "Barachant et al.",
            2012,
            "Multiclass Brain-Computer Interface Classification by Riemannian Geometry. IEEE Transactions on Biomedical \
             Engineering 59(4):920–928.",
        ),
        Method::Cca => new_citation(
            "Lin et al.",
            2006,
            "Frequency Recognition Based on Canonical Correlation Analysis for SSVEP-Based BCIs. IEEE Transactions on Biomedical \
             Engineering 53(12):2610–2614.",
        ),
        Method::Dbn => new_citation(
            "Zheng and Lu",
            2015,
            "Investigating Critical Frequency Bands and Channels for EEG-Based Emotion Recognition with Deep Neural Networks. \
             IEEE Transactions on Autonomous Mental Development 7(3):162–175.",
        ),
        Method::Gcn => new_citation(
            "Kipf and Welling",
            2017,
            "Semi-Supervised Classification with Graph Convolutional Networks. ICLR. arXiv:1609.02907.",
        ),
        Method::Dgcnn => new_citation(
            "Song et al.",
            2018,
            "EEG Emotion Recognition Using Dynamical Graph Convolutional Neural Networks. IEEE Transactions on Affective Computing. \
             doi:10.1109/TAFFC.2018.2817622.",
        ),
        Method::Ic | Method::SStm | Method::MsSStm => new_citation(
            "Li et al.",
            2019,
            "Multisource Transfer Learning for Cross-Subject EEG Emotion Recognition. IEEE Transactions on Cybernetics. \
             doi:10.1109/TCYB.2019.2904052.",
        ),
    })
}
